"""Searches for tests, in the form of `katib_metadata`."""


def space(name, kind, *values, **bounds):
    feasible = (
        {"list": [str(value) for value in values]} if values else {k: str(v) for k, v in bounds.items()}
    )
    return {"name": name, "parameterType": kind, "feasibleSpace": feasible}


def search(*parameters, algorithm="grid", metric="loss", settings=(), objective=(), **more):
    named = [{"name": name, "value": str(value)} for name, value in dict(settings).items()]
    return {
        "parameters": list(parameters),
        "objective": {"type": "minimize", "objectiveMetricName": metric, **dict(objective)},
        "algorithm": {"algorithmName": algorithm, "algorithmSettings": named},
        **more,
    }
