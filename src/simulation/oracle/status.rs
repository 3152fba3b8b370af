//! The rules for the correction of a set's status, and for a status that says Ready.

use super::safety::check_sole_manager;
use super::truth::{TargetSet, Truth};
use crate::api::Mode;
use crate::model::SetView;
use crate::simulation::{Verdict, require};

/// Checks a write that sets the set's `currentRevision` to the `updateRevision` of `read`.
pub fn check_correction(truth: &Truth, policy_uid: &str, read: &SetView) -> Verdict {
    let set = truth.sets.iter().find(|set| set.view.uid == read.uid);
    let set = set.ok_or("[act-on-a-live-read] corrected an unknown set")?;
    let written = &read.update_revision;
    truth.in_any_policy_state(policy_uid, |policy, policies| {
        let target = TargetSet { truth, policy, set };
        check_sole_manager(policy, policies, set)?;
        require(
            policy.spec.mode != Mode::Observe,
            "[correct-only-when-verified] corrected the status in mode Observe",
        )?;
        require(target.is_verified(), "[correct-only-when-verified] corrected a set that is not verified")?;
        require(
            *written == set.view.update_revision,
            "[correct-only-when-verified] wrote a revision that the pods don't run",
        )?;
        require(*written != set.view.current_revision, "[correct-only-when-verified] wrote what was right already")
    })
}

/// Checks that each of the policy's sets is verified, and has the right `currentRevision`.
pub fn check_ready(truth: &Truth, policy_uid: &str) -> Verdict {
    truth.in_any_policy_state(policy_uid, |policy, _| {
        for target in truth.target_sets(policy) {
            let view = &target.set.view;
            let is_done = target.is_verified() && view.current_revision == view.update_revision;
            require(is_done, "[work-from-pods] Ready, but a set is not verified and corrected")?;
            let has_request = target.set.pods.iter().any(|pod| target.is_requested(pod));
            require(!has_request, "[restart-once] Ready, but a request is open")?;
        }
        Ok(())
    })
}
