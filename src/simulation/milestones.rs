//! The situations that the histories must reach.
//!
//! A milestone names a situation, or is the reason of a stored status. A rule holds trivially if its situation never
//! comes up, so a test fails unless at least one history in a thousand reaches each milestone on its lists.

use std::collections::BTreeSet;

/// The milestones that one history has reached.
pub type Milestones = BTreeSet<&'static str>;

/// The histories of a single StatefulSet must reach these.
pub const OF_ONE_SET: &[&str] = &[
    "removed a Ready pod",
    "removed a broken pod that runs",
    "removed a pod with nothing to lose",
    "removed a replacement that was never available",
    "removed a pod while another removal was open",
    "removed a pod while the revisions were equal",
    "corrected the status",
    "a correction was undone",
    "a write met a conflict",
    "a reply was lost",
    "a removal landed late",
    "crashed with a removal on record",
    "a live read contradicted the cache",
    "a live read grew too old to act on",
    "withdrew a removal",
    "a turn began behind a gate",
    "the leader's turn began",
    "the leader handed over",
    "crashed during a hook",
    "found a Job again",
    "stopped a Job",
    "ran owed clean-up",
    "ran clean-up edited away",
    "cleaned up for a deleted policy",
    "cleaned up for an invalid policy",
    "GateFailed",
    "HookFailed",
    "RoleUnknown",
    "Conflict",
    "DisruptionBudget",
    "NotObserved",
    "Partitioned",
    "Paused",
    "PodUnavailable",
    "ProgressDeadlineExceeded",
    "ReplacementLoop",
];

/// The histories with a selector and those of a DaemonSet must both reach these.
pub const OF_LARGER_ROLLOUTS: &[&str] = &[
    "two slots of one zone were down together",
    "removed a pod of unknown zone",
    "the leader's turn began in a zone",
    "a gate was not due within its set or zone",
    "passed a checkpoint after a number",
    "passed a checkpoint after a percentage",
    "passed a checkpoint after a zone",
    "a broken pod passed a checkpoint",
    "approved a checkpoint that came up again",
    "went back past a checkpoint",
    "a broken pod of an abandoned revision went at once",
    "a turn began in a window",
    "mended a failed replacement outside a window",
    "crashed with a removal on record",
    "a live read contradicted the cache",
    "ran owed clean-up",
    "AwaitingApproval",
    "GateFailed",
    "OutsideWindow",
    "Soaking",
];

/// The histories with a selector must also reach these.
pub const OF_SELECTORS: &[&str] = &[
    "removed a Ready pod of one of several sets",
    "a set went before one of an earlier name",
    "passed a checkpoint after a set",
    "passed a checkpoint with a partition",
    "Conflict",
    "Partitioned",
];

/// The histories of a DaemonSet must also reach these.
pub const OF_DAEMON_SETS: &[&str] = &[
    "a node joined during a turn",
    "a node left in its turn",
    "removed a Ready pod while a node was dead",
    "the rest rolled past a dead node",
];

/// The histories in which pods are restarted and held must reach these.
pub const OF_ANNOTATIONS: &[&str] = &[
    "restarted an updated pod",
    "restarted an outdated pod",
    "restarted a pod of a DaemonSet",
    "restarted a pod of an OrderedReady set",
    "restarted a pod of one of several sets",
    "restarted a pod whose sidecar fails",
    "restarted a pod whose main container is down",
    "a restart waited for brokenAfter",
    "a requested pod went as broken",
    "skip-gates went past the budget",
    "skip-gates deleted a pod in which nothing runs",
    "a restart began behind a gate",
    "a restart began behind a gate of a set or zone",
    "a restart skipped a gate",
    "the leader's restart began",
    "a restart began after beforeRollout",
    "a restart passed its before-hooks",
    "a restart passed its after-hooks",
    "a restart began outside a window",
    "a restart began at a checkpoint",
    "a restart began outside the rollout's set or zone",
    "a restart took over a turn",
    "the rollout went past a held pod",
    "the rollout went past an unknown hold",
    "Ready with an unknown request",
    "cleaned up after a withdrawn request",
    "cleaned up for a held pod",
    "corrected a set that its controller counts short",
    "crashed with a removal on record",
    "a live read contradicted the cache",
    "PodHeld",
];

/// The histories of a replicated store must reach these.
pub const OF_STORES: &[&str] = &[
    "removed a leader after its hand-over",
    "removed a member while another was lost",
    "removed an impaired member",
    "removed a drained member",
    "removed a member while the alerts were silenced",
    "GateFailed",
    "HookFailed",
    "PreflightFailed",
    // These are the remedies that its owner has followed.
    "Secret keys",
    "unhealthyPodEvictionPolicy: AlwaysAllow",
    "fix or revert the template",
    "--skip-gates",
    "will not recover",
    "raise maxUnavailable",
    "ondelete skip",
];

/// The histories with drains, scale-downs and new pods must reach these.
pub const OF_DISRUPTIONS: &[&str] = &[
    "admitted the eviction of a serving member",
    "admitted the eviction of a leader after its hand-over",
    "admitted the eviction of an outdated member",
    "a hook began for a drainer alone",
    "a drainer asked only once",
    "a drainer gave up after the hooks had begun",
    "updated a pod whose drainer had given up",
    "an eviction passed while the webhook was away",
    "a delete failed while the webhook was away",
    "held a pod against its controller",
    "a scale to zero was not held",
    "removed a member that had left",
    "forgot a member",
    "cancelled half a decommission",
    "took back a member that had left",
    "unsealed a new pod",
    "unsealed a restarted container",
    "removed a member while another was lost",
    "crashed with a removal on record",
    "crashed during a hook",
    "a write met a conflict",
    "Draining",
    "ScalingDown",
    "ScaleDownIncomplete",
    // These are the remedies that its owner has followed.
    "scale back up",
    "by hand and skip each",
    "ondelete skip",
];

/// The histories with a Secret that changes must reach these.
pub const OF_CONTENT: &[&str] = &[
    "removed a stale pod",
    "spared a pod whose content had come back",
    "removed a leader after its hand-over",
    "crashed with a removal on record",
    "ConfigMissing",
    // These are the remedies that its owner has followed.
    "Secret login is missing",
    "fix or revert the change of configuration",
];
