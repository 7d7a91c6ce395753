use super::*;

const CLEAN: &str = "time,requests\n2026-01-13 09:00:00,1200.5\n2026-01-13 13:30:00,80\n";

fn parse(text: &str) -> Result<Series, SeriesError> {
    Series::parse(text.as_bytes(), Hints::default())
}

#[test]
fn every_way_of_saving_a_series_reads_the_same() {
    let at = |time: &str| time.parse::<Time>().unwrap();
    let expected = [(at("2026-01-13T09:00:00Z"), 1200.5), (at("2026-01-13T13:30:00Z"), 80.0)];
    for text in [
        CLEAN,
        "\u{feff}time,requests\r\n2026-01-13T09:00:00Z,1200.5\r\n\r\n2026-01-13T13:30:00.000Z,80\r\n,\r\n",
        "sep=;\nZeit;Anfragen\r13.01.2026 09:00;1.200,5\r13.01.2026 13:30;80",
        "Requests, January 2026\n\ntime,requests\n1/13/2026 9:00 AM,\"1,200.5\"\n1/13/26 1:30:00 pm,80\nTotal,1280.5",
        "2026/01/13 13:30\t80\n2026/01/13 09:00\t1 200,5\n",
        "# exported\nrequests|when\n1200.5|13 Jan 2026 10:00 +01:00\n8e1|Tue, 13 January 2026 13:30:00 GMT\n",
        ",time,requests\n0,\"Jan 13, 2026, 04:00 -0500\",1200.5\n1,2026-01-13 13:30:00+00,80\n",
        "Time,requests\n1768294800000,1200.5\n1768300000000,NaN\n1768311000000,80\n",
        "requests,ts,note\n1200.5,1768294800,busy\n80,1768311000,\n80,1768311000,again\n",
        "Date,Time,n\n2026-01-13,09:00,1200.5\n2026-01-13,13:30,80\n",
        "n;Uhrzeit;Datum\n1200,5;9:00 AM;13.01.2026\n80;1:30 PM;13.01.2026\n",
        "day,at,n\n20260113,09:00,1200.5\n20260113,13:30,80\n",
        "minute,n\n202601130900,1200.5\n202601131330,80\n",
        "t,n\n20260113T090000Z,1200.5\n20260113T133000Z,80\n",
        "@timestamp per hour,n\n\"Jan 13, 2026 @ 09:00:00.000\",1200.5\n\"January 13th 2026, 13:30:00.000\",80\n",
        "name,time,v\nweb-1,1768294800000000000,1200.5\nweb-1,1768311000000000000,80\n",
        "time,v\n1768294800000000,1200.5\n1768300000000000,undefined\n1768311000000000,80\n",
        "_start,_time,v\n2026-01-01T00:00:00Z,2026-01-13T09:00:00Z,1200.5\n2026-01-01T00:00:00Z,2026-01-13T13:30:00Z,80\n",
        "from,to,v\n2026-01-13 09:00,2026-01-13 09:30,1200.5\n2026-01-13 13:30,2026-01-13 14:00,80\n",
    ] {
        assert_eq!(parse(text).expect(text).points, expected, "{text:?}");
    }
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(Series::parse(&utf16, Hints::default()).unwrap(), parse(CLEAN).unwrap());
}

#[test]
fn the_hour_is_kept_however_it_is_written() {
    let expected =
        [("2026-01-15T09:00:00Z", 8.0), ("2026-01-16T23:00:00Z", 5.0)].map(|(at, n)| (at.parse().unwrap(), n));
    for text in [
        "Date + hour,n\n2026011509,8\n2026011623,5",
        "Date,Time,n\n2026-01-15,09:00,8\n2026-01-16,23:00,5",
        "Date,Hour,n\n2026-01-15,9,8\n2026-01-16,23,5",
    ] {
        assert_eq!(parse(text).expect(text).points, expected, "{text}");
    }
    let hints = Hints { time_column: Some("to"), ..Hints::default() };
    let series = Series::parse(b"day,from,to,n\n2026-01-15,8:00,9:00,8\n2026-01-16,22:00,23:00,5", hints);
    assert_eq!(series.unwrap().points, expected);
}

#[test]
fn every_time_and_value_in_the_manual_is_read() {
    let manual = include_str!("../../../../docs/simulation.md");
    let examples = |title: &str| {
        let row = manual.lines().find_map(|line| line.strip_prefix(&format!("| {title} | "))).unwrap();
        Vec::from_iter(row.split('`').skip(1).step_by(2).filter(|example| has_digit(example)))
    };
    let (times, values) = (examples("times"), examples("values"));
    assert!(times.len() >= 7 && values.len() >= 5);
    for time in times {
        let order = if time.contains('.') { DateOrder::DayFirst } else { DateOrder::MonthFirst };
        let hints = Hints { date_order: Some(order), ..Hints::default() };
        let series = Series::parse(format!("t;n\n{time};1\n").as_bytes(), hints).expect(time);
        let expected = if time.ends_with("+01:00") { "2026-01-05T08:00:00Z" } else { "2026-01-05T09:00:00Z" };
        assert_eq!(series.points, [(expected.parse().unwrap(), 1.0)], "{time}");
    }
    for value in values {
        let expected = if value.contains('e') { 1200.0 } else { 1200.5 };
        assert_eq!(parse(&format!("t;n\n1h;{value}\n")).expect(value).points[0].1, expected, "{value}");
    }
}

#[test]
fn a_decimal_comma_is_not_taken_for_the_delimiter() {
    let series = parse("13.01.2026 09:00;1200,5\n13.01.2026 10:00;80,25\n").unwrap();
    assert_eq!(Vec::from_iter(series.points.iter().map(|(_, value)| *value)), [1200.5, 80.25]);
}

#[test]
fn times_without_a_date_count_from_the_start() {
    for text in ["offset_s,n\n0,1\n5400,2", "hour;n\n0;1\n1.5;2", "0,1\n1h30m,2", "at,n\n00:00,1\n1:30,2"] {
        let series = parse(text).unwrap();
        assert_eq!((series.points, series.is_dated), (vec![(Time(0), 1.0), (Time(5_400_000), 2.0)], false), "{text}");
    }
}

#[test]
fn what_is_ambiguous_or_wrong_is_named_with_its_line_and_its_fix() {
    for (text, expected) in [
        ("t,n\n01/02/2026,1\n", "line 2: \"01/02/2026\" may have the day or the month first; set `dateOrder`"),
        ("t;n\r\n1h;1.234\r\n", "line 2: \"1.234\" may have a decimal mark or a separator of thousands"),
        ("t,n\n46027.5,1\n", "line 2: \"46027.5\" is a time with no unit"),
        ("t,n\n1h,1\n2h,-4\n", "line 3: \"-4\" is not a number of zero or more"),
        ("t,n\n1h,1\n2h,1,200\n", "line 3: it has more than 2 columns"),
        ("t,n\n1h,1\n1h,2\n", "line 3: \"1h\" has another value on line 2"),
        ("t,n\n2026-02-30,1\n2026-02-03,1\n", "line 2: \"2026-02-30\" is not a date"),
        ("t,a,b\n1h,1,2\n", "choose one with `column`. Its columns are t, a, b"),
        ("t,load,errors\n1h,800 req/s,0\n2h,1.20K req/s,3\n", "choose one with `column`"),
        ("t,load,errors\n1h,USD 800,0\n", "choose one with `column`"),
        ("t,load\n1h,800 req/s\n", "line 2: \"800 req/s\" has a unit"),
        ("1h,1.2K\n2h,800\n", "line 1: \"1.2K\" has a unit"),
        ("t,n\n2026011523,1\n2026011524,1\n", "line 3: \"2026011524\" is not a date"),
        ("t,n\n2026-01-15 09,1\n", "line 2: \"2026-01-15 09\" is not a date"),
        ("t,n\n2026-10-25 02:00,1\n2026-10-25 02:30,1\n2026-10-25 02:00,2\n", "if the clocks went back that night"),
        ("a,b,n\n2026-01-13,2026-02-13,1\n2026-01-14,2026-02-20,1\n", "choose one with `timeColumn`"),
        ("day,from,to,n\n2026-01-15,8:00,9:00,8\n", "choose one with `timeColumn`"),
        ("", "no row holds a time and a number"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text:?}: {message}");
    }
    let hints = Hints {
        column: Some("B"),
        date_order: Some(DateOrder::MonthFirst),
        decimal_mark: Some(DecimalMark::Comma),
        ..Hints::default()
    };
    let series = Series::parse(b"t;a;b\n01/02/2026;1;1.234\n", hints).unwrap();
    assert_eq!(series.points, [("2026-01-02T00:00:00Z".parse().unwrap(), 1234.0)]);
}

#[test]
fn a_mangled_file_is_refused_or_gives_a_sound_series() {
    let seeds = [CLEAN, "Zeit;n\n13.01.26 9:00 PM;1.200,5\n", "hours\tn\n1\t2\n3\t4\n", "1h,1\n09:30+01:00,2\n"];
    for mangled in crate::fuzz::mangled(&seeds, 5000) {
        if let Ok(Series { points, .. }) = Series::parse(&mangled, Hints::default()) {
            let text = String::from_utf8_lossy(&mangled);
            assert!(!points.is_empty() && points.is_sorted_by(|a, b| a.0 < b.0), "{text:?}");
            assert!(points.iter().all(|(_, value)| value.is_finite() && *value >= 0.0), "{text:?}");
        }
    }
}
