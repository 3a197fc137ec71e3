"""Run a study with a surrogate: train it, solve the cases that it doubts, audit the others, and count them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from locum._support.progress import progress
from locum.errors import LocumError
from locum.grid.screening.batches import Findings, Screener
from locum.grid.screening.result import Filtering
from locum.grid.screening.surrogate.bands import Band, by_load
from locum.grid.screening.surrogate.intact import Intact, choose_steps, solve_intact
from locum.grid.screening.surrogate.ledger import Claims, Ledger, misjudged
from locum.grid.screening.surrogate.outlook import Features, Outlook, Surrogate
from locum.grid.screening.surrogate.picks import likely_worst
from locum.grid.screening.surrogate.training import Lessons, Standing, train, train_again
from locum.grid.screening.tally import Tally
from locum.grid.screening.work import Work, Workers, solve_all

TRAINING_STEPS, FEWEST_STEPS, FEWEST_CONTINGENCIES = 48, 150, 10
MOST_CASES, MOST_CONTINGENCIES, MOST_PAIRS = 10**9, 200_000, 5 * 10**7
AUDITED_SHARE, FEWEST_AUDITED = 0.003, 3000
MOST_AUDITS, RISK = 5, 0.05  # the risk that the stated bound is wrong, which the audits share
BLOCK_STEPS, BLOCK_CASES = 128, 2**21  # what the filter takes at once
SAMPLED_STEPS, LEAST_GAIN = 64, 2  # a band trains again if it doubts twice as many cases as that would solve


def solve_doubtful(work: Work) -> tuple[Tally, Filtering]:
    """Every case is in the tally, solved or not."""
    contingencies = work.screener.cases.count - 1
    if work.steps < FEWEST_STEPS or contingencies < FEWEST_CONTINGENCIES:
        return solve_all(work), Filtering(work.total)
    if work.total > MOST_CASES or contingencies > MOST_CONTINGENCIES:
        raise LocumError(
            f"A surrogate takes up to {MOST_CONTINGENCIES:,} contingencies and {MOST_CASES:,} cases, and this study "
            f"has {contingencies:,} and {work.total:,}. List the ones that matter, or split the table."
        )
    with work.workers() as workers:
        study = FilteredStudy(work, workers)
        filtering = study.run()
    return study.ledger.tally, filtering


class FilteredStudy:
    """Solved cases are kept, so a repeat after a miss costs only what the wider margins add."""

    def __init__(self, work: Work, workers: Workers) -> None:
        self._work, self._workers, self._count = work, workers, work.screener.cases.count
        self._checkpoint = work.checkpoint(solve_doubtful)
        self.ledger: Ledger = self._checkpoint.load() or Ledger(work.new_tally(), work.steps, self._count)
        self._intact = self._solve_intact()

    def run(self) -> Filtering:
        filtering = None
        if self._intact.converged.sum() > TRAINING_STEPS:
            steps, is_unusual = choose_steps(self._intact, TRAINING_STEPS)
            self.ledger.is_unusual |= is_unusual
            filtering = self._filter(self._train(train, steps, self._intact))
        if filtering is None:
            self._solve(np.flatnonzero(~self.ledger.is_solved), "Solving all other cases")
            filtering = Filtering(self._work.total, training_steps=TRAINING_STEPS, misses=self.ledger.misses)
        self._checkpoint.remove()
        return filtering

    def _filter(self, surrogate: Surrogate) -> Filtering | None:
        """None if the audits keep failing."""
        ledger = self.ledger
        self._solve_likely_worst([Band(np.arange(self._work.steps), surrogate)])
        bands = self._bands(surrogate)
        self._solve_likely_worst(bands[:-1])
        while ledger.failed_audits < MOST_AUDITS:
            doubtful, claims = self._sort_cases(bands)
            self._solve(doubtful, "Solving the doubtful")
            self._solve_fragile_and_unusual()
            audited = np.count_nonzero(~ledger.is_solved.flat[claims.rows])
            if self._passes_audit(claims):
                if not audited:
                    return None
                bound = 1 - (RISK / MOST_AUDITS) ** (1 / audited)
                return replace(self.count_unsolved(bands), audited=int(audited), miss_rate_bound=float(bound))
        return None

    def _solve_intact(self) -> Intact:
        work, parts = self._work, []
        rows = np.arange(work.steps) * self._count
        tasks = ((solve_intact, work.batch(some, self.ledger.tally)) for some in _split(rows, work.size))
        for found, part in self._workers(tasks):
            self.ledger.add(found)
            parts.append(part)
        return Intact.joined(parts)

    def _solve_likely_worst(self, bands: Sequence[Band]) -> None:
        screener = self._work.screener
        picks = likely_worst(self.outlooks(bands, "Ranking"), len(screener.limits), screener.most)
        self._solve(picks, "Solving the likely worst")

    def _bands(self, general: Surrogate) -> list[Band]:
        """The bands in which the general surrogate doubts many cases, each with its own; and last, all other steps."""
        ledger, bands, is_left = self.ledger, [], np.ones(self._work.steps, bool)
        load_mw = general.features.load_mw(self._intact).sum(axis=1)
        for steps in by_load(np.flatnonzero(~ledger.is_solved.all(axis=1) & ~ledger.is_unusual), load_mw):
            if self._doubted_share(Band(steps, general)) * len(steps) > LEAST_GAIN * TRAINING_STEPS:
                intact = self._intact.at(steps)
                chosen, is_unlike = choose_steps(intact, TRAINING_STEPS)
                bands.append(Band(steps[~is_unlike], self._train(train_again, steps[chosen], intact)))
                is_left[bands[-1].steps] = False
        return [*bands, Band(np.flatnonzero(is_left), general)]

    def _doubted_share(self, band: Band) -> float:
        """Of the band's cases, from a sample of its steps. Those that no surrogate could spare are not counted."""
        ledger, bars, doubted = self.ledger, self.ledger.bars(), 0
        sample = band.steps[:: max(1, len(band.steps) // SAMPLED_STEPS)]
        for rows, outlook in self.outlooks([band._replace(steps=sample)], "Sampling"):
            is_open = ~ledger.is_solved.ravel()[rows] & ~ledger.is_fragile[1:, None]
            doubted += int(np.count_nonzero(outlook.needs_solving(bars) & is_open))
        return doubted / (len(sample) * self._count)

    def _train(
        self, learn: Callable[..., tuple[Findings | None, Lessons]], steps: ndarray, judged: Intact
    ) -> Surrogate:
        """From these steps, for the states of the grid in `judged`."""
        work, ledger, screener = self._work, self.ledger, self._work.screener
        before, features = self._intact.at(steps), Features(screener, self._intact, steps)
        scaled, inverse = features.scaled(before), features.design.inverse
        standings = [Standing.of(limit, judged) for limit in screener.limits]

        def task(cases: ndarray) -> tuple[object, ...]:
            batch = work.batch((steps[:, None] * self._count + 1 + cases).ravel(), ledger.tally)
            return learn, batch, before, scaled[cases], inverse[cases], standings

        parts, pairs = [], 0
        with progress("Training", self._count - 1) as advance:
            groups = _split(np.arange(self._count - 1), max(8, 2 * work.size // len(steps)))
            for found, part in self._workers(map(task, groups)):
                if found:
                    ledger.add(found)
                parts.append(part)
                advance(len(part.is_cut))
                pairs += sum(len(own.element) for own in part.pairs)
                if pairs > MOST_PAIRS:
                    raise LocumError(
                        f"The surrogate would hold over {MOST_PAIRS:,} pairs of an outage and an element that it "
                        "moves. Split the contingencies among several studies, or leave --surrogate out."
                    )
        lessons = Lessons.joined(parts)
        ledger.is_fragile[1:] |= lessons.is_fragile
        return Surrogate(screener, features, lessons)

    def outlooks(self, bands: Sequence[Band], title: str) -> Iterator[tuple[ndarray, Outlook]]:
        """For each block of the steps that are not wholly solved, with the rows of its cases."""
        ledger, bars = self.ledger, self.ledger.bars()
        is_open, size = ~ledger.is_unusual & ~ledger.is_solved.all(axis=1), min(BLOCK_STEPS, BLOCK_CASES // self._count)
        blocks = [(some, surrogate) for steps, surrogate in bands for some in _split(steps[is_open[steps]], size)]
        with progress(title, sum(len(some) for some, _ in blocks)) as advance:
            for some, surrogate in blocks:
                rows, is_unsolved = some * self._count + np.arange(1, self._count)[:, None], ~ledger.is_solved[some, 1:]
                yield rows, surrogate.outlook(self._intact.at(some), ledger.margin, bars, is_unsolved.T)
                advance(len(some))

    def _sort_cases(self, bands: Sequence[Band]) -> tuple[ndarray, Claims]:
        """The rows that must be solved, and the claims on a random sample of the others."""
        ledger, bars = self.ledger, self.ledger.bars()
        ledger.attempts += 1
        rng, share, unsolved, lots = np.random.default_rng(ledger.attempts), 1.0, 0, [np.zeros(0)]
        doubtful, samples = [np.zeros(0, int)], [Claims(np.zeros(0, int), *np.zeros((4, 0), bool))]
        for rows, outlook in self.outlooks(bands, "Filtering"):
            is_needed = outlook.needs_solving(bars)
            doubtful.append(rows.T[is_needed.T])
            is_left, lot = ~is_needed & ~ledger.is_solved.ravel()[rows], rng.random(rows.shape)
            # The share falls as more cases are left unsolved, so the earlier draws are thinned at the end.
            unsolved += int(np.count_nonzero(is_left))
            share = max(AUDITED_SHARE, FEWEST_AUDITED / max(unsolved, 1))
            is_drawn = is_left & (lot < share)
            lots.append(lot.T[is_drawn.T])
            flags = [outlook.flags[name] for name in ("overloaded", "beyond_voltage_limits", "insecure")]
            samples.append(Claims(*(values.T[is_drawn.T] for values in (rows, *flags, outlook.is_undecided))))
        drawn = Claims(*map(np.concatenate, zip(*samples, strict=True)))
        kept = np.flatnonzero(np.concatenate(lots) < share)
        kept = kept[np.argsort(drawn.rows[kept])]
        return np.sort(np.concatenate(doubtful)), Claims(*(values[kept] for values in drawn))

    def _passes_audit(self, claims: Claims) -> bool:
        ledger, bars, has_passed = self.ledger, self.ledger.bars(), True
        for found in self._findings(claims.rows, "Auditing"):
            if len(missed := misjudged(claims, found, bars)):
                ledger.note_misses(missed)
                ledger.failed_audits += has_passed
                has_passed = False
        return has_passed

    def _solve_fragile_and_unusual(self) -> None:
        ledger = self.ledger
        is_left = (ledger.is_unusual[:, None] | ledger.is_fragile) & ~ledger.is_solved
        self._solve(np.flatnonzero(is_left), "Solving the unusual")

    def _solve(self, rows: ndarray, title: str) -> None:
        for _ in self._findings(rows, title):
            pass

    def _findings(self, rows: ndarray, title: str) -> Iterator[Findings]:
        """Solve those of the rows that are not yet, and enter them in the ledger."""
        work, ledger = self._work, self.ledger
        rows = rows[~ledger.is_solved.ravel()[rows]]
        tasks = ((Screener.__call__, work.batch(some, ledger.tally)) for some in _split(rows, work.size))
        with progress(title, len(rows)) as advance:
            for found in self._workers(tasks):
                ledger.add(found)
                ledger.note_divergence(found)
                yield found
                self._checkpoint.save_if_due(ledger)
                advance(len(found.rows))

    def count_unsolved(self, bands: Sequence[Band]) -> Filtering:
        """Enter the estimates in the tally."""
        ledger, tally, cleared, undecided = self.ledger, self.ledger.tally, 0, 0
        solved = tally.seen
        for rows, outlook in self.outlooks(bands, "Counting"):
            steps, is_unsolved = rows[0] // self._count, ~ledger.is_solved.ravel()[rows]
            peaks = {name: float(getattr(outlook, name).max()) for name in ("lost_load_mw", "lost_generation_mw")}
            tally.add_unsolved(steps, is_unsolved.T, {name: flag.T for name, flag in outlook.flags.items()}, peaks)
            for watch, cases, elements in zip(tally.watches, outlook.by_case, outlook.by_element, strict=True):
                violated = np.flatnonzero(elements.beyond.any(axis=1))
                watch.count(violated, elements.beyond[violated].sum(axis=1), steps, elements.beyond[violated] > 0)
                watch.violations.seen += int(cases.likely_new[is_unsolved].sum())
            cleared += int(np.count_nonzero(outlook.is_cleared & is_unsolved))
            undecided += int(np.count_nonzero(outlook.is_undecided & is_unsolved))
        return Filtering(
            solved,
            cleared,
            counted=tally.seen - solved - cleared,
            undecided=undecided,
            training_steps=TRAINING_STEPS * len(bands),
            unusual_steps=int(ledger.is_unusual.sum()),
            fragile_contingencies=int(ledger.is_fragile.sum()),
            misses=ledger.misses,
        )


def _split(values: ndarray, size: int) -> Iterator[ndarray]:
    return (values[first : first + size] for first in range(0, len(values), size))
