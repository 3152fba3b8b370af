//! The tools that ask to evict a pod. Each names its pod, and so takes a replacement too.

use jiff::Timestamp;

use super::server::Server;
use crate::simulation::history::DrainTool;
use crate::simulation::seconds;

pub struct Drainer {
    pub pod_name: String,
    tool: DrainTool,
    next_try_at: Timestamp,
    began_at: Timestamp,
}

impl Drainer {
    /// `None` if it gives up.
    fn next_try_after(&self, now: Timestamp) -> Option<Timestamp> {
        match self.tool {
            DrainTool::Patient => Some(now + seconds(5)),
            DrainTool::GivesUp { every, after } => {
                Some(now + seconds(every)).filter(|moment| *moment <= self.began_at + seconds(after))
            }
            DrainTool::AsksOnce => None,
        }
    }
}

impl Server {
    pub fn start_drainer(&mut self, pod_name: String, tool: DrainTool) {
        let now = self.cluster.now;
        self.drainers.push(Drainer { pod_name, tool, next_try_at: now, began_at: now });
    }

    pub fn next_drainer_try(&self) -> Option<Timestamp> {
        self.drainers.iter().map(|drainer| drainer.next_try_at).min()
    }

    /// Sends the evictions that are due. Returns whether a drainer has finished, with or without its pod.
    pub(super) fn run_drainers(&mut self) -> Result<bool, String> {
        let now = self.cluster.now;
        let due: Vec<Drainer> = self.drainers.extract_if(.., |drainer| drainer.next_try_at <= now).collect();
        let mut any_finished = false;
        for mut drainer in due {
            // A pod that is not found, or is on its way out, is a success.
            let Some(pod_uid) = self.cluster.uid_of_staying_pod(&drainer.pod_name) else { continue };
            if self.evict_for_a_drainer(&drainer.pod_name, &pod_uid)? {
                any_finished = true;
            } else if let Some(moment) = drainer.next_try_after(now) {
                drainer.next_try_at = moment;
                self.drainers.push(drainer);
            } else {
                self.note_drainer_gave_up(&pod_uid, drainer.tool);
                any_finished = true;
            }
        }
        Ok(any_finished)
    }

    fn note_drainer_gave_up(&mut self, pod_uid: &str, tool: DrainTool) {
        self.trace(format_args!("    the drainer of {pod_uid} gives up"));
        let store = self.store();
        let is_prepared = store.member_in(pod_uid).is_some_and(|member| store.members[member].prepared_since.is_some());
        match tool {
            DrainTool::AsksOnce => self.reach("a drainer asked only once"),
            _ if is_prepared => self.reach("a drainer gave up after the hooks had begun"),
            _ => {}
        }
    }
}
