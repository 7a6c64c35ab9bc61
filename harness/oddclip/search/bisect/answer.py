"""A bisection as text and as JSON."""

from typing import Any

from oddclip.runner.explanation import printable, summary_of
from oddclip.search.bisect.search import Bisection, is_tested, why_skipped


def bisection_json(found: Bisection) -> dict[str, Any]:
    def release(position: int) -> dict[str, Any]:
        result, candidate = found.results[position], found.candidates[position]
        return {
            "version": str(candidate.version),
            "verdict": result.verdict.value if is_tested(result) else "skipped",
            "signature": result.signature,
            "reason": result.reason if is_tested(result) else why_skipped(result),
            "environment": candidate.base.name if candidate.base else None,
            "rerun": result.rerun,
        }

    before, after = map(release, found.change) if found.change else (None, None)
    return {
        "changed_at": after["version"] if after and found.complete else None,
        "before": before,
        "after": after,
        "between": _between(found),
        "releases": [release(position) for position in sorted(found.results)],
        "runs": len(found.results),
        "complete": found.complete,
    }


def describe_bisection(found: Bisection, package: str) -> str:
    width = max(len(str(candidate.version)) for candidate in found.candidates)
    lines = []
    for position, result in sorted(found.results.items()):
        verdict, detail = (result.verdict.value, summary_of(result))
        if not is_tested(result):
            verdict, detail = "skipped", printable(why_skipped(result))
        detail = "" if verdict == "trained" else " ".join(detail.split())[:110]
        lines.append(f"{found.candidates[position].version!s:{width}}  {verdict:9}  {detail}".rstrip())
    return "\n".join([*lines, *[""] * bool(lines), *_conclusion(found, package)])


def _conclusion(found: Bisection, package: str) -> list[str]:
    opening = "" if found.complete else "Interrupted. So far: "
    if not found.change:
        tested = [position for position, result in sorted(found.results.items()) if is_tested(result)]
        if not tested:
            return [f"{opening}no release of {package} could be tested"]
        first, last = (found.candidates[position].version for position in (tested[0], tested[-1]))
        verdict = found.results[tested[0]].verdict
        if first == last:
            return [f"{opening}only {package} {first} could be tested: {verdict}"]
        return [
            f"{opening}no change: {package} {first} and {last} both give {verdict}",
            "A fault that came and went between them would not show; --from and --to narrow the range.",
        ]
    old, new = (found.candidates[position] for position in found.change)
    before, after = (found.results[position] for position in found.change)
    how = f"{before.verdict} -> {after.verdict}" if before.verdict != after.verdict else "the signature"
    where = (
        f"at {package} {new.version}"
        if found.complete
        else f"after {package} {old.version}, by {new.version}"
    )
    lines = [
        f"{opening}{how} changed {where}" if how == "the signature" else f"{opening}changed {where}: {how}"
    ]
    if between := _between(found):
        why = "could not be tested" if found.complete else "are still open"
        shown = ", ".join(between) if len(between) <= 8 else f"{between[0]} to {between[-1]}"
        lines.append(f"The change may be earlier, in releases that {why}: {shown}.")
    if old.base and new.base and old.base != new.base:
        locks = (
            f"The two ran on the locks of {old.base.name} and {new.base.name}, so other packages differ too"
        )
        from_index = any(candidate.requirement for candidate in found.candidates)
        lines.append(locks + ("; --release holds one lock for all." if from_index else "."))
    return [*lines, f"  {old.version}: {before.rerun}", f"  {new.version}: {after.rerun}"]


def _between(found: Bisection) -> list[str]:
    span = range(found.change[0] + 1, found.change[1]) if found.change else ()
    return [str(found.candidates[position].version) for position in span]
