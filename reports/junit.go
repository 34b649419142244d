package reports

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitRun struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Time   string       `xml:"time,attr"`
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Time       string          `xml:"time,attr"`
	Timestamp  string          `xml:"timestamp,attr"`
	Hostname   string          `xml:"hostname,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Body    string `xml:",chardata"`
}

func (n *junitCounts) count(c junitCase) {
	n.Tests++
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

func seconds(m Millis) string { return fmt.Sprintf("%.3f", float64(m)/1000) }

// writeJUnit is green exactly when the verdict is a pass.
func (r *Report) writeJUnit(w io.Writer) error {
	run := junitRun{Name: "wakeproof: " + safeName(r.subject()), Time: seconds(r.DurationMS)}
	var properties []junitProperty
	for _, f := range r.facts() {
		properties = append(properties, junitProperty{safeName(f.Label), Safe(f.Text)})
	}
	for _, note := range r.caveats() {
		properties = append(properties, junitProperty{"note", Safe(note)})
	}
	scenarios := r.Scenarios
	if !r.Complete || r.Verdict == Inconclusive && r.Tally().Inconclusive == 0 {
		unfinished := Check{Name: "run/complete", Verdict: Inconclusive, Detail: join(": ", r.reason(), r.Stopped)}
		scenarios = append(slices.Clip(scenarios), Scenario{Name: "run", Checks: []Check{unfinished}})
	}
	for _, s := range scenarios {
		suite := junitSuite{
			Name: safeName(s.title()), Hostname: safeName(r.Environment.Host.Name), Properties: properties,
			Timestamp: r.StartedAt.UTC().Format("2006-01-02T15:04:05"),
		}
		var took Millis
		for _, c := range s.Checks {
			test := r.junitCase(&s, &c)
			suite.Cases = append(suite.Cases, test)
			suite.count(test)
			run.count(test)
			took += c.DurationMS
		}
		suite.Time = seconds(took)
		run.Suites = append(run.Suites, suite)
	}
	data, err := xml.MarshalIndent(run, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	return err
}

func (r *Report) junitCase(s *Scenario, c *Check) junitCase {
	test := junitCase{Name: safeName(c.Name), Class: safeName(join(".", "wakeproof", string(s.Side), s.Name)), Time: seconds(c.DurationMS)}
	if c.Verdict == Pass {
		return test
	}
	message := func(lead string) *junitMessage { return &junitMessage{Safe(join(": ", lead, c.gist())), r.Explain(c)} }
	switch {
	case r.Waived(c):
		test.Skipped = message("failed but waived (" + c.Waiver.Reason + ")")
	case c.Verdict == Fail && s.Side == Baseline:
		test.Skipped = message("failed on the baseline")
	case c.Verdict == Fail:
		test.Failure = message(string(c.Change))
	case c.Verdict == NotApplicable:
		test.Skipped = message("not applicable")
	default:
		test.Error = message("inconclusive")
	}
	return test
}
