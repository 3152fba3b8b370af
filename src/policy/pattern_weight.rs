//! Estimates the work of compiling a regular expression, where its compiled size does not show it.
//!
//! `(?i)[\S]` is small, and takes milliseconds: each character of the class is looked up in its other case.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, Ast, ClassSetItem, Flag, Flags};

/// In bytes of a compiled pattern that takes about as long.
const OF_A_NAMED_CLASS: usize = 1 << 10;
const OF_A_WIDE_CLASS_IN_ANY_CASE: usize = 64 << 10;
const WIDE_RANGE: u32 = 1024;

#[derive(Default)]
struct Classes {
    named: usize,
    wide: usize,
    ignores_case: bool,
}

/// Text that does not parse weighs nothing, since it gets no further.
pub fn weight_of(pattern: &str) -> usize {
    let Ok(tree) = Parser::new().parse(pattern) else { return 0 };
    let Ok(weight) = ast::visit(&tree, Classes::default());
    weight
}

impl Classes {
    fn note_flags(&mut self, flags: Option<&Flags>) {
        self.ignores_case |= flags.and_then(|flags| flags.flag_state(Flag::CaseInsensitive)) == Some(true);
    }
}

impl ast::Visitor for Classes {
    type Output = usize;
    type Err = std::convert::Infallible;

    fn finish(self) -> Result<usize, Self::Err> {
        let folded = if self.ignores_case { self.wide } else { 0 };
        Ok(self.named * OF_A_NAMED_CLASS + folded * OF_A_WIDE_CLASS_IN_ANY_CASE)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Self::Err> {
        match node {
            Ast::Flags(set) => self.note_flags(Some(&set.flags)),
            Ast::Group(group) => self.note_flags(group.flags()),
            _ => {}
        }
        self.named += usize::from(matches!(node, Ast::ClassUnicode(_) | Ast::ClassPerl(_)));
        self.wide += usize::from(matches!(node, Ast::ClassUnicode(_)));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        let is_named = matches!(item, ClassSetItem::Unicode(_) | ClassSetItem::Perl(_));
        let is_wide = match item {
            ClassSetItem::Range(range) => u32::from(range.end.c) - u32::from(range.start.c) > WIDE_RANGE,
            ClassSetItem::Ascii(class) => class.negated,
            ClassSetItem::Bracketed(_) => true,
            _ => is_named,
        };
        self.named += usize::from(is_named);
        self.wide += usize::from(is_wide);
        Ok(())
    }
}
