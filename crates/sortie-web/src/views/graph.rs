//! Lays out the DAG from top to bottom. A step is below the steps that it needs, and a group is a frame around its
//! members.

use std::collections::HashMap;

use serde::Serialize;
use sortie_journal::event::{Section, StepInfo};
use sortie_journal::report::RunReport;
use sortie_text::{fit, one_line};

use super::grid::Grid;

const STEP_WIDTH: f64 = 250.0;
const STEP_HEIGHT: f64 = 50.0;
const GAP: f64 = 22.0;
const PADDING: f64 = 10.0;
const TITLE_HEIGHT: f64 = 26.0;
const TITLE_COLUMNS: usize = 32;

#[derive(Default, Serialize)]
pub struct Layout {
    width: f64,
    height: f64,
    /// A frame comes before the boxes inside it.
    boxes: Vec<Shape>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Shape {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    title: String,
    full_title: String,
    /// For an action, the results on its hosts, in words and as a bar.
    summary: Option<(String, Vec<Share>)>,
}

/// The start, width and state of one part of a bar.
type Share = (f64, f64, &'static str);

#[derive(Serialize)]
struct Edge {
    from: (f64, f64),
    to: (f64, f64),
    barrier: bool,
}

pub fn lay_out(run: &RunReport, grid: &Grid) -> Layout {
    let mut children: HashMap<&str, Vec<&StepInfo>> = HashMap::new();
    for step in run.steps.values() {
        step.parent.iter().for_each(|parent| children.entry(parent).or_default().push(step));
    }
    let counts = grid.columns.iter().map(|column| (&*column.key, &column.counts[..])).collect();
    let builder = GraphBuilder { children, counts };
    let mut layout = Layout::default();
    for root in run.steps.values().filter(|step| step.parent.is_none()) {
        layout.stack(if root.key.is_empty() { builder.contents(root) } else { builder.step(root) });
    }
    layout
}

struct GraphBuilder<'a> {
    children: HashMap<&'a str, Vec<&'a StepInfo>>,
    counts: HashMap<&'a str, &'a [(&'static str, usize)]>,
}

impl GraphBuilder<'_> {
    fn step(&self, step: &StepInfo) -> Layout {
        if step.group {
            return self.contents(step).framed(if step.title.is_empty() {
                &step.key
            } else {
                &step.title
            });
        }
        let counts = self.counts.get(&*step.key).copied().unwrap_or_default();
        let total = counts.iter().map(|(_, count)| count).sum::<usize>() as f64;
        let words: Vec<_> =
            counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
        let parts = counts.iter().scan(0.0, |start, &(state, count)| {
            let width = (STEP_WIDTH - 2.0 * PADDING) * count as f64 / total;
            *start += width;
            Some((*start - width, width, state))
        });
        let summary = Some((fit(&words.join(", "), TITLE_COLUMNS + 6), parts.collect()));
        let shape = Shape { summary, ..Shape::new(&step.title, STEP_WIDTH, STEP_HEIGHT) };
        Layout { width: STEP_WIDTH, height: STEP_HEIGHT, boxes: vec![shape], edges: Vec::new() }
    }

    /// Lays out a group's steps, and then a frame for each of its handlers.
    fn contents(&self, group: &StepInfo) -> Layout {
        let children = self.children.get(&*group.key).map_or(&[][..], Vec::as_slice);
        let mut layout = Layout::default();
        for (section, title) in [
            (Section::Steps, None),
            (Section::OnFailure, Some("on_failure")),
            (Section::Always, Some("always")),
        ] {
            let list: Vec<_> =
                children.iter().copied().filter(|step| step.section == section).collect();
            if !list.is_empty() {
                let part = self.list(&list);
                layout.stack(match title {
                    Some(title) => part.framed(title),
                    None => part,
                });
            }
        }
        layout
    }

    fn list(&self, steps: &[&StepInfo]) -> Layout {
        let parts: Vec<Layout> = steps.iter().map(|step| self.step(step)).collect();
        let positions: HashMap<&str, usize> =
            steps.iter().enumerate().map(|(position, step)| (&*step.key, position)).collect();
        let needs: Vec<Vec<(usize, bool)>> = (steps.iter())
            .map(|step| {
                let keys = step
                    .needs
                    .iter()
                    .map(|key| (key, false))
                    .chain(step.barriers.iter().map(|key| (key, true)));
                keys.filter_map(|(key, barrier)| Some((*positions.get(&**key)?, barrier))).collect()
            })
            .collect();
        let levels = levels(&needs);
        let mut rows = vec![(-GAP, 0.0_f64); levels.iter().max().map_or(0, |deepest| deepest + 1)];
        let mut offsets = Vec::new();
        for (part, &level) in parts.iter().zip(&levels) {
            let (width, height) = rows[level];
            offsets.push(width + GAP);
            rows[level] = (width + GAP + part.width, height.max(part.height));
        }
        let tops: Vec<f64> = rows
            .iter()
            .scan(0.0, |top, (_, height)| Some(std::mem::replace(top, *top + height + GAP)))
            .collect();
        let width = rows.iter().map(|(width, _)| *width).fold(0.0, f64::max);
        let mut layout = Layout {
            width,
            height: rows.iter().map(|(_, height)| height + GAP).sum::<f64>() - GAP,
            ..Layout::default()
        };
        let mut anchors = Vec::new();
        for ((part, level), offset) in parts.into_iter().zip(levels).zip(offsets) {
            let (x, y) = ((width - rows[level].0) / 2.0 + offset, tops[level]);
            anchors.push((x + part.width / 2.0, y, y + part.height));
            layout.place(part, x, y);
        }
        for (&(x, top, _), needs) in anchors.iter().zip(needs) {
            let edge = |(needed, barrier): (usize, bool)| Edge {
                from: (anchors[needed].0, anchors[needed].2),
                to: (x, top),
                barrier,
            };
            layout.edges.extend(needs.into_iter().map(edge));
        }
        layout
    }
}

/// Finds the length of each step's longest chain of needs. Steps mostly need earlier steps, so this takes few passes.
fn levels(needs: &[Vec<(usize, bool)>]) -> Vec<usize> {
    let mut levels = vec![0; needs.len()];
    for _ in 0..needs.len() {
        let before = levels.clone();
        for (step, needs) in needs.iter().enumerate() {
            levels[step] = needs.iter().map(|&(needed, _)| levels[needed] + 1).max().unwrap_or(0);
        }
        if levels == before {
            break;
        }
    }
    levels
}

impl Shape {
    fn new(title: &str, width: f64, height: f64) -> Shape {
        let full_title = one_line(title);
        Shape {
            x: 0.0,
            y: 0.0,
            width,
            height,
            title: fit(&full_title, TITLE_COLUMNS),
            full_title,
            summary: None,
        }
    }
}

impl Layout {
    fn shift(&mut self, dx: f64, dy: f64) {
        let corners = self.boxes.iter_mut().map(|shape| (&mut shape.x, &mut shape.y));
        let ends = self
            .edges
            .iter_mut()
            .flat_map(|edge| [&mut edge.from, &mut edge.to])
            .map(|(x, y)| (x, y));
        for (x, y) in corners.chain(ends) {
            *x += dx;
            *y += dy;
        }
    }

    fn place(&mut self, mut part: Layout, x: f64, y: f64) {
        part.shift(x, y);
        self.boxes.append(&mut part.boxes);
        self.edges.append(&mut part.edges);
    }

    /// Puts `part` below the rest, with both centred.
    fn stack(&mut self, part: Layout) {
        let (width, top) = (
            self.width.max(part.width),
            if self.boxes.is_empty() { 0.0 } else { self.height + GAP },
        );
        self.shift((width - self.width) / 2.0, 0.0);
        (self.width, self.height) = (width, top + part.height);
        let x = (width - part.width) / 2.0;
        self.place(part, x, top);
    }

    fn framed(self, title: &str) -> Layout {
        let (width, height) =
            (self.width.max(STEP_WIDTH) + 2.0 * PADDING, self.height + TITLE_HEIGHT + PADDING);
        let mut frame = Layout {
            width,
            height,
            boxes: vec![Shape::new(title, width, height)],
            edges: Vec::new(),
        };
        frame.place(self, PADDING, TITLE_HEIGHT);
        frame
    }
}
