"""From the links of revisions to families of codes: which code leans on which.

Every code has one parent at most, so no row counts twice, and a code that was spread over many
successors does not tie them all together.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

# A revision's number, an old code, and a code that takes over some or all of it.
type Link = tuple[int, str, str]
# A code that is spread over more successors than this says little of any one.
_FEW = 3


class Revisions:
    """The families that some links make.

    Attributes
    ----------
    reused : set of str
        Codes that were retired, and then given to something else. They join no family.
    latest : dict
        For each code, how recently it was in use.
    """

    def __init__(self, links: Iterable[Link]) -> None:
        self._steps: dict[int, dict[str, set[str]]] = defaultdict(dict)
        self._before: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self._after: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self.latest: dict[str, int] = {}
        for step, old, new in sorted(links):
            self._steps[step].setdefault(old, set()).add(new)
            self.latest[old], self.latest[new] = max(self.latest.get(old, 0), step), step + 1
            if old != new:
                self._before[new].append((step, old))
                self._after[old].append((step, new))
        self.reused = {code for code in list(self._before) if self._is_reused(code)}
        # A merger is the parent of its parts, and any other successor its predecessor's child.
        self._parent: dict[str, str] = {}
        # The sole successors of a sole predecessor, and those of them that are no more than that.
        self._replacing: set[str] = set()
        self._renamed: set[str] = set()
        known: set[str] = set()
        for successors in self._steps.values():
            known |= successors.keys()
            self._revise(successors, known)
            known.update(*successors.values())

    @cached_property
    def lines(self) -> dict[str, list[str]]:
        """For each code of a family, the nodes from its head to the code, by their last names."""
        linked = self._parent.keys() | self._parent.values()
        lines = {
            code: [above for above in self._lineage(code) if above not in self._renamed]
            for code in sorted(self.latest, key=self.latest.__getitem__)
            if code in linked
        }
        names = {line[-1]: code for code, line in lines.items()}
        return {code: [names.get(node, node) for node in line] for code, line in lines.items()}

    def relatives(self, code: str, *, distant: bool) -> Iterator[str]:
        """Predecessors and then successors, the nearest first; ``distant`` ones share little."""
        for forward in (False, True):
            yield from self._walk(code, forward, distant)

    def _lineage(self, code: str) -> list[str]:
        line = [code]
        while line[-1] in self._parent:
            line.append(self._parent[line[-1]])
        return line[::-1]

    def _walk(
        self, code: str, forward: bool, distant: bool, start: float | None = None
    ) -> Iterator[str]:
        links, sign = (self._after, 1) if forward else (self._before, -1)
        queue, seen = [(float("-inf") if start is None else sign * start, code)], set()
        for since, here in queue:
            found = []
            for step, other in links.get(here, ()):
                old, new = (here, other) if forward else (other, here)
                spread = self._steps[step][old]
                # Of a code that goes on, a part that comes or goes is a sliver.
                close = len(spread) <= _FEW and new not in self._steps[step].get(new, ())
                if sign * step > since and (distant or close) and (step, other) not in seen:
                    found.append((sign * step, len(spread), other))
                    seen.add((step, other))
            for time, _, other in sorted(found):
                queue.append((time, other))
                yield other

    def _is_reused(self, code: str) -> bool:
        ends = [
            step for step, _ in self._after.get(code, ()) if code not in self._steps[step][code]
        ]
        again = [step for step, _ in self._before[code] if ends and step >= ends[0]]
        # A code that was split, and later put together again, has kept its meaning.
        return bool(again) and code not in self._walk(code, False, True, again[0] + 1)

    def _revise(self, successors: dict[str, set[str]], known: set[str]) -> None:
        # Retired codes that go to the same successors can't be told apart there, so act as one.
        groups: dict[tuple[frozenset[str], str], list[str]] = defaultdict(list)
        for old, news in successors.items():
            if old not in self.reused:
                groups[frozenset(news), old if old in news else ""].append(old)
        # A list of changes alone may leave out that an old code goes on, so proves no renaming.
        complete = any(old in news for old, news in successors.items())
        sources = defaultdict(list)
        for (shared, _), olds in groups.items():
            for new in shared - self.reused:
                sources[new].append(
                    (len(shared), -sum(map(str.__eq__, new, olds[0], strict=False)), olds)
                )
        for new, found in sorted(sources.items()):
            whole = [old for size, _, olds in found for old in olds if size == 1 and old != new]
            if new in known or len(whole) > 1:
                self._gather(whole, new)
            elif whole:
                self._lean(new, whole[0])
                self._replacing.add(new)
                if complete:
                    self._renamed.add(new)
            elif len(olds := min(found)[2]) == 1:
                self._lean(new, olds[0])
            else:
                both = "+".join(olds)
                if both not in known:
                    self._gather(olds, both)
                    known.add(both)
                self._lean(new, both)

    def _gather(self, parts: list[str], merger: str) -> None:
        """Put the ``parts``, each with its former names, under the ``merger``."""
        heads = []
        for part in parts:
            while part in self._replacing:
                part = self._parent[part]
            heads.append(part)
        # Where all parts came from one code, so does their merger.
        origin, *others = {self._parent.get(head) for head in heads} or {None}
        if origin is not None and not others and merger not in self._parent:
            self._lean(merger, origin)
        for head in heads:
            self._lean(head, merger)

    def _lean(self, code: str, parent: str) -> None:
        if code not in self._lineage(parent):
            self._parent[code] = parent
