"""Clusters whose leaders are uneven, and logins for the tests that step leaders down."""


def accounts(cluster, *users):
    return [word for user in users for word in ("--account", f"{user.upper()}={cluster[0].client_url(user)}")]


async def pile_up(lab, cluster, streams=6, user="shop", consumers=0):
    client = await lab.client(cluster, user)
    for number in range(streams):
        await client.add_stream(f"S{number}")
        await client.lead_from("n0", f"S{number}")
    for number in range(consumers):
        await client.add_consumer("S0", f"c{number}")
        await client.lead_from("n0", "S0", f"c{number}")
    await lab.watch(cluster.urls).until_healthy()
    return client


def add_user(servers, account, user, **permissions):
    for server in servers:
        server.settings["accounts"][account]["users"].append(
            {"user": user, "password": user, "permissions": permissions}
        )


async def step_down_requests(account):
    """Gives a list of the subjects of every step-down that anyone asks for in the account from now on."""
    subjects = []

    async def note(message):
        subjects.append(message.subject)

    await account.client.subscribe("$JS.API.*.LEADER.STEPDOWN.>", cb=note)
    await account.insist("INFO")
    return subjects
