"""Random damage to JSON values."""

import copy

ODD_NAMES = [
    'quo"te',
    "back\\slash",
    "new\nline",
    "\x1b[31mred",
    "nul\0",
    "日本語",
    "<script>",
    "[bold]x[/]",
    "$(reboot)",
    "it's",
    "-dash",
]
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    2**63 - 1,
    2**64 - 1,
    "",
    "n0",
    "n1",
    "ORDERS",
    [],
    {},
    [[]],
    [None],
    "0001-01-01T00:00:00Z",
    *ODD_NAMES,
]


def places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutate(document, chance, times=8):
    """In place. Half of the changes keep the type, so that they get past decoding."""
    for _ in range(chance.randint(1, times)):
        if not (found := list(places(document))):
            return
        container, key = chance.choice(found)
        action = chance.random()
        if action < 0.2:
            del container[key]
        elif action < 0.3 and isinstance(container, list):
            container.append(copy.deepcopy(container[key]))
        else:
            alike = [value for value in ODD_VALUES if type(value) is type(container[key])]
            container[key] = copy.deepcopy(chance.choice(alike if action < 0.85 else ODD_VALUES))
