//! The harness's own Prometheus.

use holdkeeper_e2e::Prometheus;

#[test]
fn prometheus_scrapes_the_text_and_evaluates_its_rules() {
    let rules = "groups: [{name: g, rules: [{alert: Hot, expr: heat > 1}]}]";
    let Some(prometheus) = Prometheus::start(rules) else {
        return;
    };
    prometheus.expose(r#"heat{room="a"} 2"#);
    prometheus.wait_series(r#"ALERTS{alertname="Hot", room="a"}"#);
    prometheus.restart();
    assert_eq!(prometheus.query("vector(1)").len(), 1);
}
