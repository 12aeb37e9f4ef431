//! What `unsnag fix` shows: the plan, a progress bar on a terminal or plain lines in a pipe, and one last line.

use std::{
    cell::RefCell,
    io::{IsTerminal, Write as _},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{
    args::Format,
    outcome::{Outcome, Summary},
};
use crate::{
    api::{Cause, Phase, RecordStatus, StepState},
    cli::render::{self, BAD, BOLD, DIM, GOOD, WARN, paint},
    text::one_line,
};

pub struct Screen {
    format: Format,
    shown: RefCell<Shown>,
}

#[derive(Default)]
struct Shown {
    /// `None` until the plan is shown.
    causes: Option<Vec<Cause>>,
    began: Option<Instant>,
    steps: usize,
    message: String,
    bar: Option<ProgressBar>,
}

impl Screen {
    pub fn new(format: Format) -> Self {
        Self { format, shown: RefCell::default() }
    }

    /// Beside JSON, text goes to standard error. A terminal that has gone away must not stop a repair or its undo.
    fn write(&self, text: &str) {
        let _ = match self.format {
            Format::Text => anstream::stdout().write_all(text.as_bytes()),
            Format::Json => anstream::stderr().write_all(text.as_bytes()),
        };
    }

    pub fn say(&self, line: &str) {
        self.above_the_bar(&self.shown.borrow(), &format!("{}\n", one_line(line)));
    }

    fn above_the_bar(&self, shown: &Shown, text: &str) {
        match &shown.bar {
            Some(bar) => bar.suspend(|| self.write(text)),
            None => self.write(text),
        }
    }

    pub fn plan(&self, summary: &Summary) {
        let Some(problem) = summary.problem else { return };
        let id = crate::engine::RunbookId { problem, name: summary.runbook.clone() };
        let mut text = format!("{}: {}\n", paint(BOLD, &summary.target.to_string()), paint(BAD, &id.to_string()));
        // Advice on doing it by hand is no use to someone who is about to have it done.
        let without_advice = |cause: &Cause| Cause { advice: Vec::new(), ..cause.clone() };
        text += &match summary.outcome {
            Outcome::Planned => render::causes(&summary.causes.iter().map(without_advice).collect::<Vec<_>>()),
            _ => render::causes(&summary.causes),
        };
        if let Some(plan) = &summary.plan {
            text += &format!("\n{}; {}\n", paint(BOLD, &format!("Plan: {}", plan.action)), render::reversibility(plan));
            for (index, step) in plan.steps.iter().enumerate() {
                text += &format!("  {}. {}\n", index + 1, one_line(&step.description));
            }
            text += &render::changes(plan);
        }
        self.write(&(text + &render::unchecked(&summary.unchecked) + "\n"));
        self.shown.borrow_mut().causes = Some(summary.causes.clone());
    }

    pub fn progress(&self, status: &RecordStatus) {
        let Some(plan) = status.plan.as_ref().filter(|_| matches!(status.phase, Phase::Running | Phase::Succeeded))
        else {
            return;
        };
        let mut shown = self.shown.borrow_mut();
        if shown.began.is_none() && self.format == Format::Text && std::io::stdout().is_terminal() {
            shown.bar = Some(new_bar());
        }
        let clock = format!("{DIM}{:4}s{DIM:#}", shown.began.get_or_insert_with(Instant::now).elapsed().as_secs());
        let begun = plan.steps.iter().take_while(|step| step.state != StepState::Pending);
        for (index, step) in begun.enumerate().skip(shown.steps) {
            let line =
                format!("{clock}  Step {} of {}: {}\n", index + 1, plan.steps.len(), one_line(&step.description));
            self.above_the_bar(&shown, &line);
            shown.steps = index + 1;
        }
        let Some(step) = plan.steps.iter().find(|step| step.state == StepState::Running) else { return };
        let count = step.done.zip(step.total);
        let counted = count.map_or(String::new(), |(done, total)| format!("{done} of {total} done; "));
        let message = counted + &one_line(&status.message);
        // The first message only says that the repair starts.
        let is_news = !shown.message.is_empty() && message != shown.message;
        if let Some(bar) = &shown.bar {
            // Each step has an equal share of the bar, which its items divide.
            let share = count.map_or(0, |(done, total)| 100 * u64::from(done) / u64::from(total.max(1)));
            bar.set_length(100 * plan.steps.len() as u64);
            bar.set_position(100 * shown.steps.saturating_sub(1) as u64 + share);
            bar.set_message(message.clone());
        } else if is_news {
            self.write(&format!("{clock}    {message}\n"));
        }
        shown.message = message;
    }

    /// Takes the bar away, so that an error can be printed.
    pub fn clear(&self) {
        self.shown.borrow_mut().bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    pub fn last_line(&self, summary: &Summary) {
        self.clear();
        if self.format == Format::Json {
            return;
        }
        let known = self.shown.borrow().causes.clone();
        match known {
            None => self.plan(summary),
            Some(known) if matches!(summary.outcome, Outcome::Held | Outcome::Failed) => {
                let is_new = |cause: &&Cause| known.iter().all(|it| it.reason != cause.reason);
                self.write(&render::causes(&summary.causes.iter().filter(is_new).cloned().collect::<Vec<_>>()));
            }
            Some(_) => {}
        }
        let style = match summary.outcome {
            Outcome::Healthy | Outcome::Planned | Outcome::Succeeded => GOOD.bold(),
            Outcome::Held | Outcome::Interrupted => WARN.bold(),
            Outcome::Failed => BAD,
        };
        self.write(&format!("{}: {}.\n", paint(style, &summary.outcome.to_string()), one_line(&summary.message)));
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{elapsed:>5}  [{bar:20.green}] {wide_msg}");
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}
