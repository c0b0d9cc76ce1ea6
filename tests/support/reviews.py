"""Asks a guard as the API server does."""

import json
import uuid
from dataclasses import dataclass

import aiohttp

from nats_balance.demo.servers import eventually
from tests.support.scrape import Scrape

CONTROLLER = "system:serviceaccount:kube-system:statefulset-controller"


def _review(pod, namespace, **request):
    resource = {"group": "", "version": "v1", "resource": "pods"}
    about = {"uid": str(uuid.uuid4()), "name": pod, "namespace": namespace, "resource": resource}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": about | request}


def eviction(pod, namespace="messaging", options=None, **request):
    body = {"kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options}
    return _review(
        pod, namespace, operation="CREATE", subResource="eviction", object=body, oldObject=None, **request
    )


def deletion(pod, namespace="messaging", user=CONTROLLER, status=None, **metadata):
    body = {"metadata": {"name": pod, **metadata}, "status": status or {"phase": "Running"}}
    return _review(
        pod, namespace, operation="DELETE", userInfo={"username": user}, object=None, oldObject=body
    )


@dataclass
class Answer:
    allowed: bool
    reason: str


class Webhook:
    def __init__(self, url, **options):
        self.url, self._options = url, options

    async def request(self, method, path, **options):
        async with aiohttp.ClientSession() as session:
            reply = await session.request(method, self.url + path, **self._options | options)
            return reply.status, await reply.text()

    async def ask(self, review, query="?timeout=10s"):
        status, text = await self.request("POST", f"/admit{query}", json=review)
        assert status == 200, text
        response = json.loads(text)["response"]
        assert response["uid"] == review["request"]["uid"]
        if response["allowed"]:
            return Answer(True, " ".join(response.get("warnings", ())))
        assert response["status"]["code"] == 429
        return Answer(False, response["status"]["message"])

    async def until(self, review, text=None):
        """Ask until the answer is yes, or a no with that text."""
        answers = []

        async def matches():
            answers.append(await self.ask(review))
            return answers[-1].allowed if text is None else text in answers[-1].reason

        try:
            await eventually(matches, f"the answer {text or 'yes'}")
        finally:
            print(*dict.fromkeys(own.reason for own in answers), sep="\n")
        return answers

    async def until_ready(self):
        async def ready():
            try:
                return (await self.request("GET", "/readyz"))[0] == 200
            except aiohttp.ClientConnectionError:
                return False

        await eventually(ready, "the guard to be ready")
        return self

    async def scrape(self):
        return Scrape((await self.request("GET", "/metrics"))[1])

    async def decisions(self):
        found = (await self.scrape()).select("guard_decisions_total")
        return {labels["decision"]: value for labels, value in found if value}
