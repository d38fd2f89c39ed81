"""Why an edge is there, and how to remove it, in the user's words."""

from kale_ext.analysis.dataflow.side_effects import EXTERNAL
from kale_ext.analysis.dataflow.usage import Link
from kale_ext.model.manifest import LIBRARY, describe

APART = "Under --isolated, on Dask and on Kubeflow,"
"""Starts a sentence that holds only where steps have processes of their own."""


def separation_remedy(subject: str) -> str:
    """Advice for steps that share a process because of an unpicklable value or a library's state."""
    if subject.startswith(LIBRARY):
        return "Give a setting plain values in an 'imports' cell; give a seed to each call that needs one."
    return "Make that value anew in each step that uses it."


def explain(link: Link, source: str, target: str) -> tuple[str, str]:
    """Why the edge is there, and how to remove it."""
    subject = describe(link.subject)
    needed = f"It stays while {target} needs a value from {source}."
    match link.cause:
        case "declared":
            return f"{target} is tagged to run after {source}.", "Remove the 'prev:' tag."
        case "variable" | "hidden" if link.detail:
            return (
                f"{link.detail} in {source} may bind {subject}, which {target} reads.",
                "Bind each name openly.",
            )
        case "variable":
            return f"{target} reads {link.subject}, last assigned in {source}.", needed
        case "hidden":
            return f"{target} needs {subject} from {source}.", needed
        case "global":
            return f"{target} uses the function {link.detail}, which reads {subject} from {source}.", needed
        case "maybe":
            reason = f"{target} assigns {subject} only sometimes, so the value from {source} may live on."
            return reason, f"Assign {subject} on every path through {target}."
        case "changed":
            reason = f"{source} may change {subject} in place, or something it shares; {target} reads it."
            return reason, f"Let {source} work on a copy."
        case "together":
            reason = f"{subject} holds {link.detail}, which cannot be saved, so both run in one process."
            return reason, separation_remedy(link.subject)
        case "random":
            remedy = (
                "Give each call a generator or random_state of its own, or set 'ordered_random' to false."
            )
            return f"Both may draw from {subject}, so they run in notebook order.", remedy
        case "process":
            return (
                f"{source} changes {link.subject} for all that follows.",
                "Make that change in an 'imports' cell.",
            )
        case "file":
            if link.subject == EXTERNAL:
                used = EXTERNAL
            elif link.subject == "*":
                used = "a file whose name is computed"
            else:
                used = f"the file {link.subject}"
            verb = "reads" if link.detail == "read" else "writes"
            return (
                f"{source} {verb} {used}, which {target} may use too.",
                "Use different files, named by literals.",
            )
        case "barrier":
            reason = f"What {link.subject} in {target if link.detail else source} does cannot be seen."
            return reason, "Do the same in plain Python, or move it to an 'imports' cell."
        case "learned":
            return f"An earlier run found that {link.detail}.", "It is forgotten when either step is edited."
        case "resumed":
            return f"{target} continues {source}.", "Give the later cells a step of their own."
        case "reference":
            reason = "A step and a referenced notebook run in the order in which their cells stand."
            return reason, "Put the step in a referenced notebook of its own."
        case "effects":
            reason = f"{target} {link.subject}, so its pod waits until all above it has succeeded."
            how = f"tag {target} 'effects:independent'"
            if link.detail != "step":
                how = "move that code into a step tagged 'effects:independent'"
            return reason, f"If its outside effects need no order, {how}."
        case "unseen":
            reason = f"{target} reads a file, and {source} {link.subject}, which may change any."
            return reason, f"If that is another file, tag {target} 'effects:independent'."
        case "shared":
            return f"A shared cell between them depends on {source}.", "Move that code into a step."
