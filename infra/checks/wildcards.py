"""Fails if a template grants by wildcard without saying why.

The reason is a comment that starts with `# Wildcard:` or `# Wildcards:`, directly above the
statement, or above the `SourceArn` of a Lambda permission.
"""

import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import yaml

REASON = re.compile(r"# Wildcards?: \S")
# `Not...` grants everything that it does not name.
NEGATED = ("NotAction", "NotResource", "NotPrincipal")
GRANTING = ("Action", "Resource", "Principal", "Condition")


def unexplained(source: str) -> list[int]:
    """The numbers of the lines that need a reason and lack one."""
    lines = source.splitlines()

    def has_reason(index: int) -> bool:
        above = (line.strip() for line in reversed(lines[:index]))
        return any(map(REASON.match, takewhile(lambda line: line.startswith("#"), above)))

    found = (node.start_mark.line for node in wildcards(source))
    return sorted({index + 1 for index in found if not has_reason(index)})


def wildcards(source: str) -> Iterator[yaml.Node]:
    """Each grant that has a wildcard, or whose text is elsewhere and so may have one."""
    root = yaml.compose(source)
    if root is None:
        raise ValueError("the template is empty")
    for node in descendants(root):
        own = fields(node)
        if any(name in own for name in NEGATED) or any(
            is_wild(own[name]) for name in GRANTING if name in own
        ):
            yield node
        if "SourceArn" in own and is_wild(own["SourceArn"]):
            yield own["SourceArn"]
        if "ManagedPolicyArns" in own:
            yield own["ManagedPolicyArns"]
        # SAM would make up a role, with a managed policy.
        is_function = "Type" in own and own["Type"].value == "AWS::Serverless::Function"
        if is_function and "Role" not in fields(own["Properties"]):
            yield node


def is_wild(root: yaml.Node) -> bool:
    texts = (node.value for node in descendants(root) if isinstance(node, yaml.ScalarNode))
    return any("*" in text or "?" in text for text in texts)


def fields(node: yaml.Node) -> dict[str, yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return {name.value: value for name, value in node.value}
    return {}


def descendants(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    for child in node.value if isinstance(node, yaml.SequenceNode) else fields(node).values():
        yield from descendants(child)


def main(path: Path) -> None:
    source = path.read_text()
    if faults := unexplained(source):
        advice = "this may grant by wildcard; say why above it, as `# Wildcard: REASON`"
        sys.exit("\n".join(f"{path}:{line}: {advice}" for line in faults))
    count = len(list(wildcards(source)))
    print(f"{path}: each of {count} grants with a wildcard has its reason")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
