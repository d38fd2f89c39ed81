"""A client for a Kubeflow Pipelines server: finding it, signing in, and asking it to run packages.

`client.py` has `Cluster`, which the command line, the RPC methods and `Pipeline` use. `models.py` has the
records that it returns.

Reaching a server, from the bottom up:

- `endpoint.py` finds the host, and decides whether it may be given credentials. `in_cluster.py` tells
  whether this process runs in a pod.
- `credentials.py` reads the token or cookie.
- `connection.py` wraps the SDK's client with time limits and one-line errors.
- `session.py` adds the server's version, the user's namespace and paging.

Requests, on top of a session:

- `pipelines.py` uploads pipelines and versions, and finds or creates experiments.
- `runs.py` starts, follows and stops runs, and `recurring_runs.py` manages schedules. `arguments.py`
  converts the parameters' values for both.

Beside the server's API, `links.py` makes addresses in the dashboard, `metrics.py` reads a run's metrics
from the artifact store, and `pod_defaults.py` asks Kubernetes which labels the steps' pods need.
"""
