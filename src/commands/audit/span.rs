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

/// The seconds in which the audited slices begin.
pub struct Span {
    pub from: Option<i64>,
    pub to: Option<i64>,
}

impl Span {
    /// Events are counted by the slice, so it begins where the slice of `from` does.
    pub fn new(
        from: Option<&Moment>,
        to: Option<&Moment>,
        zone: &Zone,
        outputs: &[&WebHdfs],
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let [from, to] = [from, to].map(|it| it.map(|it| it.second(zone)).transpose());
        let (from, to) = (from?, to?);
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            return Err(
                "--to must be after --from, since it is not included; for one day, give the next"
                    .into(),
            );
        }
        let start = |second: i64, output: &WebHdfs| match output.slices() {
            Some(slices) => slices.around(second).start,
            None => second - second.rem_euclid(logchute_manifest::UNSLICED_SECONDS),
        };
        let from = from.and_then(|second| outputs.iter().map(|it| start(second, it)).min());
        Ok(Self { from, to })
    }

    /// The starts of an output's slices in it. `None` stands for all times.
    pub fn slices(&self, output: &WebHdfs) -> Vec<Option<i64>> {
        let now = logchute_delivery::now_millis() / 1000;
        let (Some(slices), Some(from)) = (output.slices(), self.from) else {
            // With only an end, folders of later times must not be covered. The manifests name the others.
            return Vec::from_iter(
                (self.to.is_none() || output.slices().is_none()).then_some(None),
            );
        };
        let starts =
            std::iter::successors(Some(slices.around(from)), |it| Some(slices.around(it.end)));
        let end = self
            .to
            .unwrap_or(now + logchute_delivery::FAR_AHEAD_SECONDS);
        let starts = starts
            .map(|it| it.start)
            .skip_while(|&it| it < from)
            .take_while(|&it| it < end);
        let starts = Vec::from_iter(starts.take(MAX_SLICES).map(Some));
        if starts.len() < MAX_SLICES {
            starts
        } else {
            vec![None]
        }
    }
}
