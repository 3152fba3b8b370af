//! What runs in the [`World`]'s pods. It answers at once, unless a step is told to hang.

use serde_json::Value;

use super::*;
use crate::api::FINALIZER;

#[derive(Clone, Default)]
pub struct Application {
    /// The role of a pod, by its name.
    pub roles: Vec<(&'static str, &'static str)>,
    /// Steps that fail, and pods whose role is unclear.
    pub failing: Vec<&'static str>,
    pub hanging: Vec<&'static str>,
    pub unanswered: Vec<Arc<StepRequest>>,
    /// Each gate, hook, removal and correction, with its pod.
    pub log: Vec<String>,
    /// The Job of each attempt that has one.
    pub jobs: Vec<String>,
}

/// An HTTP step, with any other fields.
pub fn call(name: &str, mut fields: Value) -> Value {
    fields["name"] = json!(name);
    if ["job", "delay", "http"].iter().all(|action| fields.get(action).is_none()) {
        fields["http"] = json!({"port": 80});
    }
    fields
}

pub fn plain(name: &str) -> Value {
    call(name, json!({}))
}

pub fn always(name: &str) -> Value {
    call(name, json!({"always": true}))
}

pub fn role(name: &str) -> Value {
    json!({"name": name, "selector": {"matchLabels": {"role": name}}})
}

impl World {
    /// Like `edit`, for fields that gain defaults when they are stored.
    pub fn edit_steps(&mut self, fields: Value) {
        let mut spec = json!(self.policy.spec);
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.policy.spec = serde_json::from_value(spec).unwrap();
        self.policy.generation += 1;
        assert_eq!(self.policy.compile(Capabilities::ALL).err(), None);
    }

    pub fn with_steps(mut self, fields: Value) -> Self {
        self.edit_steps(fields);
        self
    }

    pub fn with_hooks(self, hooks: Value) -> Self {
        self.with_steps(json!({"hooks": hooks}))
    }

    /// What has happened since this was last asked.
    pub fn log(&mut self) -> Vec<String> {
        std::mem::take(&mut self.app.log)
    }

    pub fn ran(&self, entry: &str) -> usize {
        self.app.log.iter().filter(|logged| *logged == entry).count()
    }

    pub fn set_finalizer(&mut self, held: bool) {
        self.policy.finalizers = held.then(|| FINALIZER.to_owned()).into_iter().collect();
    }

    pub fn ask(&mut self, request: &Arc<StepRequest>) {
        assert!(self.observations.running.insert(request.key.clone()), "{} is asked twice at once", request.key);
        let scope = &request.scope;
        let subject = scope.subject.map(|index| format!(" {}", scope.members[index].slot)).unwrap_or_default();
        let steps: Vec<&str> = match &request.task {
            Task::Gates { gates, .. } => gates.iter().map(|gate| gate.name.as_str()).collect(),
            Task::Hook { step, job, .. } => {
                self.app.jobs.extend(job.clone());
                vec![&step.name]
            }
            Task::StopJob(_) => vec!["stop the Job"],
            Task::Roles | Task::Checks => vec![],
        };
        self.app.log.extend(steps.iter().map(|step| format!("{step}{subject}")));
        if steps.iter().any(|step| self.app.hanging.contains(step)) {
            self.app.unanswered.push(request.clone());
        } else {
            self.answer(request);
        }
    }

    /// Nothing hangs any more.
    pub fn release(&mut self) {
        self.app.hanging.clear();
        std::mem::take(&mut self.app.unanswered).iter().for_each(|request| self.answer(request));
    }

    fn answer(&mut self, request: &StepRequest) {
        let app = &self.app;
        let scope = &request.scope;
        let role_of = |member: &Member| match app.failing.contains(&member.slot.as_str()) {
            true => Err("status 500".to_owned()),
            false => Ok(app.roles.iter().find(|(pod, _)| *pod == member.slot).map(|(_, role)| role.to_string())),
        };
        let ready = scope.members.iter().filter(|member| member.ready);
        let roles: Roles = ready.filter_map(|member| Some((member.uid.clone()?, role_of(member)))).collect();
        let failure = |step: &Arc<crate::policy::Step>| {
            let failure = StepFailure { step: step.name.clone(), error: "connection refused".into() };
            app.failing.contains(&step.name.as_str()).then_some(failure)
        };
        let reply = match &request.task {
            Task::Roles => StepResult::of_roles(roles, &scope.members),
            Task::Checks => {
                StepResult { failure: scope.compiled.gates.iter().find_map(failure), ..StepResult::default() }
            }
            Task::Gates { gates, .. } => StepResult {
                failure: gates.iter().filter(|gate| !gate.optional).find_map(failure),
                warnings: gates.iter().filter(|gate| gate.optional).filter_map(failure).collect(),
                roles,
                ..StepResult::default()
            },
            Task::Hook { step, job, .. } => {
                StepResult { failure: failure(step), job_ended: job.is_some(), ..StepResult::default() }
            }
            Task::StopJob(_) => StepResult::default(),
        };
        self.observations.note_result(request, reply, self.now);
    }
}
