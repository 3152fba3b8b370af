//! Reloader's three flags that narrow which annotated workloads are served, and for which sources.

use kube::core::{Selector, SelectorExt};

use super::selector;
use crate::model::Labels;

#[derive(clap::Args, Clone, Debug)]
pub struct Scope {
    /// Restart workloads only in namespaces with these labels
    #[arg(long, env = "ONDELETE_NAMESPACE_SELECTOR", value_name = "SELECTOR", value_parser = selector::parse)]
    namespace_selector: Vec<Selector>,
    /// Restart no workload in these namespaces
    #[arg(long, env = "ONDELETE_NAMESPACES_TO_IGNORE", value_name = "A,B", value_delimiter = ',', value_parser = selector::namespace)]
    namespaces_to_ignore: Vec<String>,
    /// Restart workloads only for resources with these labels
    #[arg(long, env = "ONDELETE_RESOURCE_LABEL_SELECTOR", value_name = "SELECTOR", value_parser = selector::parse)]
    resource_label_selector: Vec<Selector>,
}

fn all_match(selectors: &[Selector], labels: &Labels) -> bool {
    selectors.iter().all(|selector| selector.matches(labels))
}

impl Scope {
    /// Whether the labels of namespaces matter.
    pub fn selects_namespaces(&self) -> bool {
        !self.namespace_selector.iter().all(Selector::selects_all)
    }

    /// `labels` is `None` while they are not known.
    pub fn has_namespace(&self, name: &str, labels: Option<&Labels>) -> bool {
        let is_selected = labels.is_some_and(|labels| all_match(&self.namespace_selector, labels));
        (is_selected || !self.selects_namespaces()) && !self.namespaces_to_ignore.iter().any(|ignored| ignored == name)
    }

    pub fn has_source(&self, labels: &Labels) -> bool {
        all_match(&self.resource_label_selector, labels)
    }
}
