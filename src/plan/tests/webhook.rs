//! Drainers and the set's controller, as they meet the webhook in the [`World`].

use super::*;

impl World {
    /// Gives the refusal, or else lets the pod terminate.
    pub fn attempt(&mut self, attempt: Attempt, ordinal: usize) -> Result<(), String> {
        let name = self.pod(ordinal).name.clone();
        match admission::judge(&self.snapshot(), attempt, &name, None, self.now) {
            Verdict::Admit => {
                self.pod(ordinal).terminating = true;
                self.app.log.push(format!("admit {name}"));
                Ok(())
            }
            Verdict::Refuse { why, record } => {
                self.policy.drains.retain(|drain| record.as_ref().is_none_or(|new| new.pod_uid != drain.pod_uid));
                self.policy.drains.extend(record);
                Err(why)
            }
        }
    }

    pub fn evict(&mut self, ordinal: usize) -> Result<(), String> {
        self.attempt(Attempt::Eviction, ordinal)
    }

    /// Tries every five seconds, as kubectl does. Gives whether the pod has gone.
    pub fn drain(&mut self, ordinal: usize, tries: usize) -> bool {
        (0..tries).any(|_| {
            let has_gone = self.evict(ordinal).is_ok();
            self.wait(if has_gone { 0 } else { 5 });
            has_gone
        })
    }

    /// The same for two requests, after which an eviction that nothing holds has its grant.
    #[track_caller]
    pub fn ask_twice(&mut self, ordinal: usize) -> Plan {
        assert!(!self.drain(ordinal, 1));
        self.evict(ordinal).unwrap_err();
        self.settle()
    }

    pub fn scale(&mut self, replicas: usize) {
        let revision = self.set().update_revision.clone();
        self.set().replicas = replicas;
        self.template(&revision);
    }

    /// The hooks and removals since this was last asked. Gates and dry runs are left out.
    pub fn acts(&mut self) -> Vec<String> {
        self.log().into_iter().filter(|entry| !entry.starts_with("dry run") && !entry.starts_with("green")).collect()
    }
}
