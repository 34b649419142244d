package overlap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
)

// history reads lines of "OP GENERATION [CODE|faulted|mayLose]...". An event overlaps the one before if
// its line begins with "|". A get_info lists the generation, unless that is 0, and the snapshot if it says "snapshot".
func history(text string) (events []*event) {
	for i, line := range strings.Split(text, ";") {
		line, overlaps := strings.CutPrefix(strings.TrimSpace(line), "| ")
		words := strings.Fields(line)
		e := &event{name: line, from: int64(10 * i), to: int64(10*i + 5)}
		if overlaps {
			e.from = events[i-1].from
		}
		e.req = providers.Request{Op: providers.Op(words[0]), Snapshot: providers.Snapshot{ID: "s"}}
		_, _ = fmt.Sscan(words[1], &e.req.Generation)
		e.reply = providers.Reply{Snapshot: &e.req.Snapshot, Info: &providers.Info{}}
		if e.req.Generation > 0 {
			e.reply.Info.Computes = []providers.Compute{{Generation: e.req.Generation, State: providers.StateRunning}}
		}
		for _, word := range words[2:] {
			switch word {
			case "faulted":
				e.faulted = true
			case "mayLose":
				e.mayLose = true
			case "snapshot":
				e.reply.Info.Snapshots = []providers.Snapshot{e.req.Snapshot}
			case "ended":
				e.reply.Info.Ended = true
			case "paused":
				e.reply.Info.Computes[0].State = providers.StatePaused
			default:
				e.reply.Error = &providers.Error{Code: providers.Code(word)}
			}
		}
		events = append(events, e)
	}
	return events
}

func TestTheModel(t *testing.T) {
	for text, want := range map[string]string{
		"create 1; suspend 1; get_info 0 snapshot; resume 2; delete_snapshot 0; get_info 2; kill 0; get_info 0 ended": "",
		"kill 0; | create 1; get_info 0 ended":                                                "",
		"kill 0; create 1":                                                                    "the allocation was killed",
		"kill 0; | create 1; get_info 1 ended":                                                "generation 1 does not exist",
		"create 1; | create 2":                                                                "another create",
		"create 1 attempt_failed; create 2; get_info 2":                                       "",
		"create 1 attempt_closed faulted; get_info 1":                                         "generation 1 does not exist",
		"create 1; suspend 1; | suspend 1":                                                    "did not run",
		"create 1; suspend 1 source_lost; | suspend 1":                                        "",
		"create 1; suspend 1 source_lost faulted":                                             "neither a snapshot nor a guest",
		"create 1; suspend 1 source_lost mayLose; get_info 0":                                 "",
		"create 1; suspend 1 capture_failed faulted; get_info 0":                              "does not list it",
		"create 1; suspend 1 capture_failed faulted; get_info 1 paused":                       "as paused",
		"create 1; suspend 1; get_info 0":                                                     "the snapshot s exists",
		"create 1; suspend 1; resume 2; | resume 3":                                           "ran",
		"create 1; suspend 1; resume 2 checkpoint_unusable faulted":                           "nothing had touched",
		"create 1; suspend 1; resume 2 checkpoint_unusable; | delete_snapshot 0":              "",
		"create 1; suspend 1; delete_snapshot 0; resume 2":                                    "was deleted",
		"create 1; suspend 1; delete_snapshot 0 attempt_failed; resume 2 checkpoint_unusable": "",
		"create 1; kill 0 attempt_closed faulted; get_info 0 ended":                           "",
		"create 1; kill 0 attempt_closed; get_info 0 ended":                                   "does not list it",
		"create 1; kill 0; get_info 0":                                                        "does not say that it has ended",
	} {
		got := model{}.judge(history(text))
		if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Observed, want) {
			t.Errorf("%s: got %v, want %q", text, got, want)
		}
	}
}

func TestAFrozenSourceIsListedOnlyByAHelperThatRetainsMemory(t *testing.T) {
	events := history("create 1; suspend 1; get_info 1 paused snapshot; resume 2; get_info 2 snapshot")
	if v := (model{providers.Capabilities{Retention: providers.RetainMemory}}).judge(events); v != nil {
		t.Error(v)
	}
	if (model{}).judge(events) == nil {
		t.Error("a source that was left behind has passed")
	}
}
