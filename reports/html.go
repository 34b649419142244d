package reports

import (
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

// maxIllustrated is how many findings get a card of their own.
const maxIllustrated = 50

// page is what page.html shows.
type page struct {
	Style                    template.CSS
	Verdict, Subject, Reason string
	Caveats                  []string
	Facts                    []field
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
	Memory      *pageMap
	Timeline    []timelineRow
}

type scenarioRows struct {
	Title, Verdict, Tally string
	Open                  bool
	Rows                  []checkRow
}

type checkRow struct {
	Name, Status, Change, Judged, Time, Guarantee, Gist, Measured string
}

func (r *Report) writeHTML(w io.Writer) error {
	p := page{
		Style: template.CSS(pageStyle), Verdict: string(r.Verdict), Subject: r.subject(), Reason: r.reason(),
		Caveats: r.caveats(), Facts: r.facts(), Tables: r.figureTables(), Charts: r.charts(), Matrices: r.matrices(),
	}
	findings := r.findings()
	for _, f := range findings[:min(len(findings), maxIllustrated)] {
		c := card{finding: f, Memory: f.Check.Memory.pageMap(), Timeline: timeline(f.Check.Events)}
		if f.Check.hasLocalEvidence() {
			c.EvidenceURL = "./" + (&url.URL{Path: path.Clean(f.Check.Evidence)}).EscapedPath()
		}
		p.Findings = append(p.Findings, c)
	}
	p.MoreFindings = len(findings) - len(p.Findings)
	for i := range r.Scenarios {
		p.Scenarios = append(p.Scenarios, r.scenarioRows(&r.Scenarios[i]))
	}
	return pageTemplate().Execute(w, p)
}

func (r *Report) scenarioRows(s *Scenario) scenarioRows {
	rows := scenarioRows{Title: s.title(), Verdict: string(s.Verdict), Tally: r.tallyOf(s).String()}
	rows.Open = len(s.Checks) <= 30 && slices.Contains([]Verdict{Fail, Inconclusive}, s.Verdict)
	for _, c := range s.Checks {
		row := checkRow{
			Name: c.Name, Status: r.Status(&c), Change: string(c.Change), Judged: string(c.Judged), Time: nonzero("%s", c.DurationMS),
			Guarantee: c.Guarantee, Gist: printable(c.gist(), 400, false), Measured: c.measured(),
		}
		if row.Gist == row.Measured {
			row.Gist = ""
		}
		rows.Rows = append(rows.Rows, row)
	}
	return rows
}
