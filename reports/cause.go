package reports

import (
	"cmp"
	"regexp"
	"strings"
)

// noise matches what programs print around a cause: stack traces, and a kernel's log.
var noise = regexp.MustCompile(strings.Join([]string{
	// Nothing of use follows the traces of Go, Rust and Linux.
	`\s*(?:\[ *\d+\.\d+\] *)?(?:goroutine \d+ (?:gp=.*)?\[|\[signal SIG|runtime stack:|stack backtrace:|Call Trace:)(?s:.*)`,
	// Python's stands before the cause.
	`Traceback \(most recent call last\):(?:\n .*)*\n?`,
	// Node.js and Java.
	`\n +at .*`,
	`\nnote: run with .RUST_BACKTRACE.*`,
	`\[ *\d+\.\d+\] .*\n?`,
}, "|"))

var kernelAlarm = regexp.MustCompile(`^\[.*(?i:panic|BUG:|Oops|protection|segfault|out of memory|lockup|stall|error|failed)`)

// unquoted undoes the quoting of line ends that a text has met on its way through errors.
var unquoted = strings.NewReplacer(`\r\n`, "\n", "\\r\n", "\n", `\n`, "\n", `\t`, " ")

// withoutNoise leaves what says why something failed. The record keeps the whole text.
func withoutNoise(text string) string {
	lines := unquoted.Replace(text)
	rest := noise.ReplaceAllStringFunc(lines, func(found string) string {
		if kernelAlarm.MatchString(found) && !strings.Contains(found, "Call Trace:") {
			return found
		}
		return ""
	})
	if rest = strings.TrimSpace(rest); rest == strings.TrimSpace(lines) || rest == "" {
		return text
	}
	return rest + " […]"
}

var (
	// wrapping is what the layers above put before a cause: the last of them is a check's account, or a code of a protocol.
	wrapping = regexp.MustCompile(`(?s)^.*(?:; observed |(?:^|[ (])[a-z]+(?:_[a-z]+)+: )`)
	// incidental is what differs each time: paths, IDs and figures, but not an exit status or errno.
	incidental = regexp.MustCompile(`(?:status|exited|exited with|code|errno|error|signal) \d+|\B/[^\s"':;,]+|[\w.-]*\d[\w.-]*`)
	// limit matches an expectation that has a figure outside any remark in brackets.
	limit = regexp.MustCompile(`^[^(]*\d`)
)

// cause is equal for checks that went wrong for the same reason.
func (c *Check) cause() string {
	const tellingWords = 4
	root := wrapping.ReplaceAllString(strings.TrimSuffix(withoutNoise(cmp.Or(c.Observed, c.Detail)), " […]"), "")
	root = incidental.ReplaceAllStringFunc(root, func(found string) string {
		if strings.Contains(found, " ") {
			return found
		}
		return "#"
	})
	switch words := len(strings.Fields(strings.ReplaceAll(root, "#", ""))); {
	case words == 0:
		return c.Name
	// "It is gone" can be said of anything, and a figure means something else against each limit.
	case words < tellingWords || limit.MatchString(c.Expected):
		return c.Expected + "\n" + root
	}
	return root
}

var because = regexp.MustCompile(`(?:not run,|sampling ended) because of (\S+)$`)

// WasKeptFromRunning reports whether the check is inconclusive only for another's failure, or because its run ended.
func (c *Check) WasKeptFromRunning() bool { return c.NotRun || c.stoppedBy() != "" }

// stoppedBy names the check whose failure kept this one from a result, if any.
func (c *Check) stoppedBy() string {
	if found := because.FindStringSubmatch(c.Detail); found != nil && c.Verdict == Inconclusive {
		return found[1]
	}
	return ""
}
