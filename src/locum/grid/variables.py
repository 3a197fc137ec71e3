"""What a grid dataset can hold."""

from locum.contracts import Variable
from locum.grid.network import Network

INPUTS = ("prod_p", "prod_v", "load_p", "load_q", "line_status", "topo_vect")
SOLVED_PRODUCTION = "solved_prod_p"  # reveals the losses, so only the laws see it
LINE_UNITS = {"a": "A", "p": "MW", "q": "MVAr", "v": "kV", "theta": "°"}


def grid_variables(network: Network) -> dict[str, Variable]:
    lines, generators, loads = (len(network.lines.r),), (len(network.generators.bus),), (len(network.loads.bus),)
    numbers = {
        "prod_p": (generators, "MW"),
        "prod_v": (generators, "kV"),
        "load_p": (loads, "MW"),
        "load_q": (loads, "MVAr"),
        **{f"{name}_{end}": (lines, unit) for name, unit in LINE_UNITS.items() for end in ("or", "ex")},
        "vm_pu": ((len(network.labels.ids),), "pu"),
        "va_deg": ((len(network.labels.ids),), "°"),
        "prod_q": (generators, "MVAr"),
        "load_v": (loads, "kV"),
        SOLVED_PRODUCTION: (generators, "MW"),
    }
    return {name: Variable(shape, "float32", unit) for name, (shape, unit) in numbers.items()} | {
        "line_status": Variable(lines, "bool", ""),
        "topo_vect": Variable((len(network.layout.substation),), "int8", ""),
        "source_step": Variable((), "int64", ""),
        "status": Variable((), "int8", ""),
    }
