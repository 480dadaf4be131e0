use super::*;
use crate::Proposal;

#[test]
fn each_field_gets_the_narrowest_type_that_all_samples_fit() {
    let samples = [
        r#"{"userId":"7","took":1,"zip":"007","at":"2024-05-17T10:00:00Z","day":"2024-05-17","ts":1}"#,
        r#"{"userId":8,"took":0.5,"ok":true,"none":null,"mixed":1,"user-agent":"x","a b":[[1]]}"#,
        r#"{"mixed":{"a":1},"k":{"pod":"p","labels":{"app/name":"x"}},"userid":"x","it's":1}"#,
    ];
    let mut proposal = Proposal::default();
    for sample in samples {
        proposal.add(Record::new(&packed(sample)));
    }
    let (items, has_left_out) = proposal.columns(&["ts", "extra"]);
    let expected = "userId:bigint, took:double, zip:string, at:timestamp, day:date, ts_2:bigint=ts, \
        ok:boolean, none:string, mixed:string, user_agent:string=user-agent, \
        a_b:array<array<bigint>>=$['a b'], k:struct<pod:string,labels:map<string,string>>, \
        userid_2:string=userid";
    assert_eq!((items.join(", ").as_str(), has_left_out), (expected, true));
    for sample in samples {
        assert_eq!(
            row(&schema(expected), Time::default(), &packed(sample)).1,
            None
        );
    }
}
