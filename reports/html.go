package reports

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// The template's own escaping stops markup; line and lines stop control characters and floods.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{"line": Safe, "lines": safeLines, "upper": strings.ToUpper}).Parse(pageSource))
})

// maxIllustrated is how many findings get a card of their own, and maxOthers how many more checks a card lists.
const maxIllustrated, maxOthers = 50, 200

// page is what page.html shows.
type page struct {
	Style                    template.CSS
	Verdict, Subject, Reason string
	Brief                    string
	Caveats                  []string
	Opening, Facts           []field
	Findings                 []card
	// MoreFindings is the number that appear only among the checks.
	MoreFindings int
	Tables       []Table
	Charts       []chartRow
	Matrices     []matrix
	Scenarios    []scenarioRows
}

// card is a finding with its illustrations.
type card struct {
	finding
	EvidenceURL string
	// Whole is the check's text as it was recorded, if the fields leave some of it out.
	Whole    string
	Others   []otherCheck
	Memory   *pageMap
	Timeline []timelineRow
}

// otherCheck is one that a finding stands for.
type otherCheck struct{ Name, Status, Gist, EvidenceURL, Reproduce string }

type scenarioRows struct {
	Title, Verdict, Tally string
	Rows                  []checkRow
}

type checkRow struct {
	Name, Status, Change, Judged, Time, Guarantee, Gist, Measured string
}

func (r *Report) writeHTML(w io.Writer) error {
	findings := r.findings()
	p := page{
		Style: template.CSS(pageStyle), Verdict: string(r.Verdict), Subject: r.subject(), Reason: r.reason(),
		Brief: r.brief(), Opening: r.opening(findings),
		Caveats: r.caveats(), Facts: r.facts(), Tables: r.figureTables(), Charts: r.charts(), Matrices: r.matrices(),
	}
	for _, f := range findings[:min(len(findings), maxIllustrated)] {
		p.Findings = append(p.Findings, r.card(f))
	}
	p.MoreFindings = len(findings) - len(p.Findings)
	for i := range r.Scenarios {
		p.Scenarios = append(p.Scenarios, r.scenarioRows(&r.Scenarios[i]))
	}
	return pageTemplate().Execute(w, p)
}

// lead is an answer whose first words give a verdict.
type lead struct {
	Verdict     Verdict
	Words, Rest string
}

// Lead is nil for any other text.
func (f field) Lead() *lead {
	words, rest, found := strings.Cut(f.Text, ":")
	if verdict := map[string]Verdict{"safe": Pass, "not safe": Fail, "undecided": Inconclusive}[words]; found && verdict != "" {
		return &lead{verdict, words, ":" + rest}
	}
	return nil
}

func (r *Report) card(f finding) card {
	c := card{finding: f, EvidenceURL: f.Check.evidenceURL(), Memory: f.Check.Memory.pageMap(), Timeline: timeline(f.Check.Events)}
	if text := cmp.Or(f.Check.Observed, f.Check.Detail); shortened(withoutNoise(text), maxCause) != text {
		c.Whole = unquoted.Replace(text)
	}
	others := slices.Concat(f.Same, f.Along)
	for _, o := range others[:min(len(others), maxOthers)] {
		c.Others = append(c.Others, otherCheck{o.Name, r.Status(o), shortened(Safe(o.gist()), 400), o.evidenceURL(), o.Reproduce})
	}
	return c
}

func (c *Check) evidenceURL() string {
	if !c.hasLocalEvidence() {
		return ""
	}
	return "./" + (&url.URL{Path: path.Clean(c.Evidence)}).EscapedPath()
}

func (r *Report) scenarioRows(s *Scenario) scenarioRows {
	rows := scenarioRows{Title: s.title(), Verdict: string(s.Verdict), Tally: r.tallyOf(s).String()}
	for _, c := range s.Checks {
		row := checkRow{
			Name: c.Name, Status: r.Status(&c), Change: string(c.Change), Judged: string(c.Judged), Time: nonzero("%s", c.DurationMS),
			Guarantee: c.Guarantee, Gist: shortened(Safe(c.gist()), 400), Measured: c.measured(),
		}
		if row.Gist == row.Measured {
			row.Gist = ""
		}
		rows.Rows = append(rows.Rows, row)
	}
	return rows
}
