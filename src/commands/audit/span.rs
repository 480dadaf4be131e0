//! The time that `--from` and `--to` give.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use logchute_event::Zone;
use logchute_plugins::output::webhdfs::WebHdfs;

/// Beyond this many slices, the folders of all times are looked at.
const MAX_SLICES: usize = 200_000;

/// A time as it was typed.
#[derive(Clone)]
pub enum Moment {
    Exact(Timestamp),
    Local(DateTime),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().replace('/', "-");
        // The report's own times have a space before their zone.
        let text = text.replace(" +", "+").replace(" -", "-");
        let moment = text
            .parse()
            .map(Self::Exact)
            .or_else(|_| text.parse().map(Self::Local));
        moment.map_err(|_| "write the year first, as in 2026-01-31, '2026-01-31 09:00' or 2026-01-31T09:00+09:00")
    }
}

impl Moment {
    fn second(&self, zone: &Zone) -> Result<i64, jiff::Error> {
        match self {
            Self::Exact(timestamp) => Ok(timestamp.as_second()),
            Self::Local(local) => Ok(zone.rules().to_timestamp(*local)?.as_second()),
        }
    }
}

/// The seconds of the audited events. Each output's slices that overlap them count whole.
pub struct Span {
    pub from: Option<i64>,
    pub to: Option<i64>,
}

impl Span {
    pub fn new(
        from: Option<&Moment>,
        to: Option<&Moment>,
        zone: &Zone,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let [from, to] = [from, to].map(|it| it.map(|it| it.second(zone)).transpose());
        let (from, to) = (from?, to?);
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(
                "--to must be after --from, since it is not included; for one day, give the next"
                    .into(),
            );
        }
        Ok(Self { from, to })
    }

    /// The start of an output's first slice in it.
    pub fn first_slice(&self, output: &WebHdfs) -> Option<i64> {
        self.from.map(|second| match output.slices() {
            Some(slices) => slices.around(second).start,
            None => second - second.rem_euclid(logchute_manifest::UNSLICED_SECONDS),
        })
    }

    /// The starts of an output's slices just before and after it.
    pub fn neighbours(&self, output: &WebHdfs) -> Vec<i64> {
        let Some(slices) = output.slices() else {
            return Vec::new();
        };
        let before = self
            .first_slice(output)
            .map(|it| slices.around(it - 1).start);
        let after = self.to.map(|it| slices.around(it - 1).end);
        before.into_iter().chain(after).collect()
    }

    /// The starts of an output's slices in it. `None` stands for all times.
    pub fn slices(&self, output: &WebHdfs) -> Vec<Option<i64>> {
        let now = logchute_delivery::now_millis() / 1000;
        let (Some(slices), Some(from)) = (output.slices(), self.from) else {
            return vec![None];
        };
        let starts =
            std::iter::successors(Some(slices.around(from)), |it| Some(slices.around(it.end)));
        let end = self
            .to
            .unwrap_or(now + logchute_delivery::FAR_AHEAD_SECONDS);
        let starts = starts.map(|it| it.start).take_while(|&it| it < end);
        let starts = Vec::from_iter(starts.take(MAX_SLICES).map(Some));
        if starts.len() < MAX_SLICES {
            starts
        } else {
            vec![None]
        }
    }
}
