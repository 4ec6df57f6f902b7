// Where the arms stand in a snapshot. One from an earlier release has no statuses and no anytime lifts.

import { signed } from "../common/format.js";

export const STATUSES = {
  beaten: { label: "Beaten", meaning: "Another arm is shown to be better" },
  harmful: { label: "Harmful", tone: "warning", meaning: "It is worse than the control on a guardrail" },
  retired: { label: "Retired", meaning: "The definitions no longer list it" },
  stray: { label: "Stray", meaning: "Its name looks like a fault in the events" },
};

/** The verdicts that name no winner. */
export const VERDICTS = {
  undecided: { label: "No winner yet" },
  withheld: { label: "Withheld", tone: "warning" },
  inconclusive: { label: "Inconclusive" },
  equivalent: { label: "Equivalent", tone: "ok" },
};

const having = (arms, ...statuses) =>
  new Set(arms.filter(({ status = "competing" }) => statuses.includes(status)).map(({ arm }) => arm));

/** The arms that are set beside the control. */
export const takingPart = ({ arms }) => having(arms, "competing", "beaten", "harmful");

/** An arm with no rival is certain to be best, which says nothing of it. */
export const isRace = ({ arms }) => having(arms, "competing", "beaten").size > 1;

/** The arms that may lead. */
export function running({ arms, allocation }) {
  const isServed = allocation.basis === "served";
  const names = arms
    .filter(({ status = "competing", weight }) => status === "competing" || (status === "beaten" && (weight > 0 || isServed)))
    .map(({ arm }) => arm);
  return new Set(names).difference(new Set(allocation.undeclared));
}

export function leaderOf(snapshot, rows, live) {
  // An arm with no outcomes can have the highest P(best) on the strength of a flat prior. It does not lead.
  // Only the live posterior learns from pending successes.
  const outcomes = (row) => row.successes + row.failures + (live ? row.pending_successes : 0);
  const seen = new Set(rows.filter((row) => outcomes(row) > 0).map((row) => row.arm));
  const rivals = seen.intersection(running(snapshot));
  const [first, second] = (live?.arms ?? rows)
    .filter((arm) => rivals.has(arm.arm))
    .sort((a, b) => b.p_best - a.p_best);
  const tied = second !== undefined && first.p_best - second.p_best <= 1e-9 * first.p_best;
  return { leader: tied ? undefined : first, tied };
}

/** Without that, an arm's settled figures are its prior's. */
export const hasSettled = (row) => row.successes + row.failures > 0;

export const hasLift = (row) => Number.isFinite(row.lift?.relative) && hasSettled(row);

/** A verdict tends to come when the lift flatters. Only the anytime interval allows for that. */
export function liftInterval(lift, decided) {
  const anytime = decided && lift.anytime_interval !== undefined;
  const ends = anytime ? lift.anytime_interval : lift.interval;
  return { anytime, range: ends ? ends.map(signed).join(" to ") : "not yet bounded" };
}
