//! Compiles a PATTERN to the instructions of a nondeterministic automaton. Of the two ways out of a
//! fork, the first is the one that SQL prefers.

use cougar_sql::Name;
use sqlparser::ast::{
    MatchRecognizePattern as Written, MatchRecognizeSymbol as Symbol,
    RepetitionQuantifier as Quantifier,
};

use super::window::place;

const MAX_INSTRUCTIONS: usize = 2_000;
/// A row's variables are the bits of one word.
const MAX_VARIABLES: usize = 64;
const MAX_PERMUTED: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Instruction {
    /// Takes one row that meets this variable's definition.
    Take(usize),
    Fork(usize, usize),
    Jump(usize),
    Accept,
}

#[derive(Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub variables: Vec<String>,
    /// Whether all matches have the same number of rows.
    pub fixed_length: bool,
}

/// The minimum number of rows that a part takes, and the maximum if it has one.
type Length = (usize, Option<usize>);

impl Program {
    pub fn compile(pattern: &Written) -> Result<Self, String> {
        let mut program = Self::default();
        let (min, max) = program.part(pattern)?;
        program.push(Instruction::Accept)?;
        if min == 0 {
            return Err("this pattern matches no rows at all, and so matches everywhere; make one part required".into());
        }
        if program.variables.len() > MAX_VARIABLES {
            return Err(format!("a pattern has at most {MAX_VARIABLES} variables; use fewer"));
        }
        Ok(Self { fixed_length: max == Some(min), ..program })
    }

    fn push(&mut self, instruction: Instruction) -> Result<usize, String> {
        if self.instructions.len() == MAX_INSTRUCTIONS {
            return Err(format!(
                "this pattern takes over {MAX_INSTRUCTIONS} steps; use smaller counts, or + with count(*) in DEFINE"
            ));
        }
        self.instructions.push(instruction);
        Ok(self.instructions.len() - 1)
    }

    fn part(&mut self, pattern: &Written) -> Result<Length, String> {
        match pattern {
            Written::Symbol(Symbol::Named(name)) => {
                let variable = place(&mut self.variables, Name::from(name).text);
                self.push(Instruction::Take(variable)).map(|_| (1, Some(1)))
            }
            Written::Symbol(_) => Err("a stream has no first or last row; remove ^ and $".into()),
            Written::Exclude(_) => {
                Err("a match gives one row, so there is nothing to exclude; remove {- and -}"
                    .into())
            }
            Written::Group(inner) => self.part(inner),
            Written::Concat(parts) => parts.iter().try_fold((0, Some(0)), |(min, max), part| {
                let length = self.part(part)?;
                Ok((min + length.0, max.zip(length.1).map(|(max, more)| max + more)))
            }),
            Written::Alternation(choices) => self.alternation(choices),
            Written::Permute(symbols) if symbols.len() > MAX_PERMUTED => {
                Err(format!("PERMUTE takes at most {MAX_PERMUTED} variables; use fewer"))
            }
            Written::Permute(symbols) => self.part(&permutations(symbols)),
            Written::Repetition(inner, Quantifier::Reluctant(count)) => {
                self.repetition(inner, count, false)
            }
            Written::Repetition(inner, count) => self.repetition(inner, count, true),
        }
    }

    fn alternation(&mut self, choices: &[Written]) -> Result<Length, String> {
        let (mut exits, mut length) = (Vec::new(), (usize::MAX, Some(0)));
        for (index, choice) in choices.iter().enumerate() {
            let fork =
                (index + 1 < choices.len()).then(|| self.push(Instruction::Accept)).transpose()?;
            let (min, max) = self.part(choice)?;
            length = (length.0.min(min), length.1.zip(max).map(|(one, other)| one.max(other)));
            if let Some(fork) = fork {
                exits.push(self.push(Instruction::Accept)?);
                self.instructions[fork] = Instruction::Fork(fork + 1, self.instructions.len());
            }
        }
        let end = self.instructions.len();
        exits.into_iter().for_each(|exit| self.instructions[exit] = Instruction::Jump(end));
        Ok(length)
    }

    fn repetition(
        &mut self,
        inner: &Written,
        count: &Quantifier,
        greedy: bool,
    ) -> Result<Length, String> {
        let (min, max) = match *count {
            Quantifier::ZeroOrMore => (0, None),
            Quantifier::OneOrMore => (1, None),
            Quantifier::AtMostOne => (0, Some(1)),
            Quantifier::Exactly(count) => (count, Some(count)),
            Quantifier::AtLeast(min) => (min, None),
            Quantifier::AtMost(max) => (0, Some(max)),
            Quantifier::Range(min, max) => (min, Some(max)),
            Quantifier::Reluctant(_) => {
                return Err("a quantifier takes one ?; remove the others".into());
            }
        };
        if max.is_some_and(|max| max < min.max(1)) {
            return Err(
                "a quantifier's upper bound is at least 1, and not below its lower; raise it"
                    .into(),
            );
        }
        let (mut forks, mut once) = (Vec::new(), (0, None));
        for copy in 0..max.unwrap_or(min.saturating_add(1)) {
            if copy >= min {
                forks.push(self.push(Instruction::Accept)?);
            }
            once = self.part(inner)?;
        }
        if let (None, Some(fork)) = (max, forks.last()) {
            if once.0 == 0 {
                return Err(
                    "this repeats a part that can match no rows; make that part required".into()
                );
            }
            self.push(Instruction::Jump(*fork))?;
        }
        let end = self.instructions.len();
        for fork in forks {
            let (first, second) = if greedy { (fork + 1, end) } else { (end, fork + 1) };
            self.instructions[fork] = Instruction::Fork(first, second);
        }
        Ok((once.0 * min as usize, once.1.zip(max).map(|(rows, max)| rows * max as usize)))
    }
}

/// Every order of `symbols`, with the written one preferred.
fn permutations(symbols: &[Symbol]) -> Written {
    let starting_with = |first: usize| {
        let mut rest = symbols.to_vec();
        let first = Written::Symbol(rest.remove(first));
        if rest.is_empty() { first } else { Written::Concat(vec![first, permutations(&rest)]) }
    };
    Written::Alternation((0..symbols.len()).map(starting_with).collect())
}
