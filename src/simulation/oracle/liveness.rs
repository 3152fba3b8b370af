//! Liveness: a person does what the policy's status asks for, and no more. Then the rollout must finish.

use super::targets;
use crate::api::{Mode, READY};
use crate::simulation::history::{Edit, Event, Health, NodeChange, Template};
use crate::simulation::run::Run;
use crate::simulation::timetable::Opening;
use crate::simulation::world::nodes::NODES;
use crate::simulation::{Verdict, require};

/// Enough for an approval and a window before every pod.
const MOST_WAITS: usize = 40;

impl Run {
    /// Takes away every cause to wait. The pods of a bad template stay bad: replacing them is the operator's job.
    pub fn finish_rollout(&mut self, crashes_last: bool) -> Verdict {
        let edits =
            [Edit::Mode(Mode::Manage), Edit::Paused(false), Edit::Partition(0), Edit::Invalid(false)].map(Event::Edit);
        for event in edits.into_iter().chain([Event::Rival(None), Event::BudgetRefuses(false)]) {
            self.apply(event, 0)?;
        }
        let cluster = &self.server.cluster;
        if !cluster.sets.iter().any(|set| targets(&cluster.policies[0], set)) {
            self.apply(Event::Label(true), 0)?;
        }
        let now = self.now();
        for set in &mut self.server.cluster.sets {
            (set.slow_termination, set.mislabels) = (false, false);
            if set.template.1 != Health::Ready {
                set.apply(Template(1, Health::Ready));
            }
            for index in 0..set.pods.len() {
                let pod = &set.pods[index];
                let crashes = matches!(pod.health, Health::Crashing | Health::HalfCrashing);
                let lasts = set.is_on_a_dead_node(pod) || (crashes_last && crashes && !set.runs_its_template(pod));
                if pod.health != pod.fate && !lasts {
                    let pod = &mut set.pods[index];
                    pod.turn(pod.fate, now);
                }
            }
        }
        for _ in 0..MOST_WAITS {
            self.settle()?;
            if !self.end_one_wait()? {
                break;
            }
        }
        require(self.reason() == "UpToDate", &format!("the rollout does not finish: {}", self.reason()))?;
        self.server.cleaned_up()?;
        let policy = &self.server.cluster.policies[0];
        self.server.grounds(policy).ready(&policy.uid)?;
        require(policy.status.turns.is_empty() && policy.status.open_rollout().is_none(), "the rollout is left open")?;
        // The other worker's policy is gone.
        require(self.workers[0].wake_at.is_none(), "a finished policy keeps a timer")
    }

    /// Ends one of the waits that the rules leave to a person or to the calendar. Returns whether there was one.
    fn end_one_wait(&mut self) -> Result<bool, String> {
        let cluster = &self.server.cluster;
        let (policy, sets) = (&cluster.policies[0], &cluster.sets);
        let own = || (0..sets.len()).filter(|set| targets(policy, &sets[*set]));
        let left_alone = own()
            .map(|set| &sets[set])
            .any(|set| set.pods.iter().any(|pod| pod.health == Health::Unready && !set.is_on_a_dead_node(pod)));
        let looping = own().find(|set| sets[*set].template != Template(9, Health::Ready));
        let dead = (0..NODES).find(|node| sets[0].dead[*node]);
        let asks_for_approval =
            policy.status.condition(READY).is_some_and(|it| it.message.contains("ondelete approve"));
        match (self.reason(), looping, dead, Opening::of(&policy.spec)) {
            _ if asks_for_approval => self.apply(Event::Approve, 0)?,
            ("ReplacementLoop", Some(set), ..) => self.apply(Event::Template(Template(9, Health::Ready)), set)?,
            _ if left_alone && !policy.spec.replace_unready => {
                self.apply(Event::Edit(Edit::ReplaceUnready(true)), 0)?
            }
            (_, _, Some(node), _) => {
                self.dead_nodes_only_use_up_budget()?;
                let change = if node % 2 == 0 { NodeChange::Leaves } else { NodeChange::Returns };
                self.apply(Event::Node(node, change), 0)?;
            }
            // A hook that has failed stays the reason until its next try, which needs a window.
            ("OutsideWindow" | "HookFailed", _, _, Some(opening)) => {
                let opens = opening.next(self.now());
                let wakes = self.workers[0].wake_at.is_some_and(|moment| moment <= opens);
                require(wakes, "[windows-hold] no timer is set for the next window")?;
                self.server.advance_to(opens);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Zones, checkpoints, windows, roles and hooks each have their own reason to wait for a dead node.
    fn dead_nodes_only_use_up_budget(&mut self) -> Verdict {
        let policy = self.server.cluster.policies[0].clone();
        let (spec, truth) = (&policy.spec, self.server.grounds(&policy));
        let plain = spec.topology_key.is_none()
            && spec.checkpoints.is_empty()
            && spec.windows.is_empty()
            && spec.roles.is_empty()
            && spec.hooks.around_a_pod().next().is_none();
        for target in truth.target_sets(&policy).filter(|_| plain) {
            if target.set.dead.iter().filter(|dead| **dead).count() < target.budget() {
                let mut living = target.set.pods.iter().filter(|pod| !target.set.is_on_a_dead_node(pod));
                require(living.all(|pod| !target.outdated(pod)), "[within-budget] a dead node holds back the rest")?;
                self.server.reach("the rest rolled past a dead node");
            }
        }
        Ok(())
    }

    fn reason(&self) -> &str {
        self.server.cluster.policies[0].status.condition(READY).map_or("", |ready| &ready.reason)
    }
}
