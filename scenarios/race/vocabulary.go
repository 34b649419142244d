package race

import (
	"fmt"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

var sandboxNames = []string{"a", "b", "c", "d"}

// Verb is a kind of Move.
type Verb string

// What users do.
const (
	Create         Verb = "create"
	Input          Verb = "input"
	RepeatInput    Verb = "repeat-input"
	Upload         Verb = "upload"
	List           Verb = "list"
	Suspend        Verb = "suspend"
	Resume         Verb = "resume"
	Stop           Verb = "stop"
	Start          Verb = "start"
	Delete         Verb = "delete"
	MaintenanceOn  Verb = "maintenance-on"
	MaintenanceOff Verb = "maintenance-off"
	Switch         Verb = "switch"
)

// Faults.
const (
	Restart    Verb = "restart"
	LoseLease  Verb = "lose-lease"
	EndHelper  Verb = "kill-helper"
	DropReply  Verb = "lose-reply"
	Damage     Verb = "damage-snapshot"
	CrashGuest Verb = "crash-guest"
	Fail       Verb = "fail"
)

// Time and turns.
const (
	Wait   Verb = "wait"
	Run    Verb = "run"
	Settle Verb = "settle"
)

var verbs = map[Verb]struct {
	// global verbs name no sandbox.
	global, fault bool
	text          string
}{
	Create: {text: "create"}, Input: {text: "submit an input"}, RepeatInput: {text: "submit the last input again, under its key"},
	Upload: {text: "upload a file"}, List: {text: "list files"},
	Suspend: {text: "suspend"}, Resume: {text: "resume"}, Stop: {text: "stop"}, Start: {text: "start"}, Delete: {text: "delete"},
	MaintenanceOn:  {global: true, text: "turn maintenance on"},
	MaintenanceOff: {global: true, text: "turn maintenance off"},
	Switch:         {global: true, text: "restart the server on another installation, in maintenance"},

	Restart:    {global: true, fault: true, text: "the server is killed, and another starts"},
	LoseLease:  {global: true, fault: true, text: "another server takes the lease, and the old one runs on"},
	EndHelper:  {fault: true, text: "the helper is killed"},
	DropReply:  {fault: true, text: "the worker gets no reply, and the helper runs on as an orphan"},
	Damage:     {fault: true, text: "the snapshot is damaged"},
	CrashGuest: {fault: true, text: "the guest crashes"},
	Fail:       {fault: true},

	Wait: {global: true}, Run: {}, Settle: {global: true, text: "everything runs until nothing can"},
}

func (m Move) String() string {
	text := verbs[m.Do].text
	switch {
	case m.Do == Wait:
		text = fmt.Sprintf("%s pass", time.Duration(m.For))
	case m.Do == Fail:
		text = fmt.Sprintf("the next %s will fail", m.Call)
	case m.Do == Run && m.To.Step == "":
		text = fmt.Sprintf("the %s runs as far as it can", m.Actor)
	case m.Do == Run:
		text = fmt.Sprintf("the %s runs, and stops %s", m.Actor, m.To)
	}
	if m.Slow {
		text += " that takes a while"
	}
	if m.Hold {
		text += ", held before its commit"
	}
	if m.Sandbox == "" {
		return text
	}
	return m.Sandbox + ": " + text
}

// Actor is something of one sandbox that can be moved.
type Actor string

// The actors. Moving a worker that waits for a helper moves the helper.
const (
	Worker    Actor = "worker"
	OldWorker Actor = "old-worker" // of a server that lost the lease
	Orphan    Actor = "orphan"     // a helper that nobody waits for
	Client    Actor = "client"     // a request that was held
	Guest     Actor = "guest"      // a slow input
	// awaited is a helper that a worker waits for.
	awaited Actor = "helper"
)

var actors = []Actor{Worker, OldWorker, Orphan, Client, Guest}

// Call is something that can be made to fail once.
type Call string

// The calls. Those of the backend are named as the journal's steps are.
const (
	CallBoot           Call = "boot"
	CallLookup         Call = "lookup"
	CallCapture        Call = "capture"
	CallVerify         Call = "verify"
	CallRestore        Call = "restore"
	CallThaw           Call = "thaw"
	CallRemove         Call = "remove"
	CallDeleteSnapshot Call = "delete-snapshot"
	CallEndProcesses   Call = "end-processes"
	CallExec           Call = "exec"
	CallStartup        Call = "startup"      // the restored guest never answers
	CallCommit         Call = "commit"       // the database refuses it
	CallCommitReply    Call = "commit-reply" // it lands, and the server is told that it failed
)

var calls = []Call{
	CallBoot, CallLookup, CallCapture, CallVerify, CallRestore, CallThaw, CallRemove, CallDeleteSnapshot,
	CallEndProcesses, CallExec, CallStartup, CallCommit, CallCommitReply,
}

// Backend is a kind of simulated backend.
type Backend string

// The kinds. The default is Directory.
const (
	Directory    Backend = "directory"     // snapshots, and a workspace that is a host directory
	Disk         Backend = "disk"          // a workspace that is restored through a disposable layer
	EndsSource   Backend = "ends-source"   // a capture ends its source
	Memory       Backend = "memory"        // the frozen workload is kept
	NoWorkspace  Backend = "no-workspace"  // so nothing qualifies for cold replacement
	NoSuspension Backend = "no-suspension" // only the five operations
)

var backends = []Backend{Directory, Disk, EndsSource, Memory, NoWorkspace, NoSuspension}

func (b Backend) capabilities() providers.Capabilities {
	c := providers.Capabilities{Suspension: true, Retention: providers.RetainSnapshot, Clones: true, Workspace: providers.WorkspaceDirectory}
	switch b {
	case Disk:
		c.Workspace = providers.WorkspaceDisk
	case EndsSource:
		c.CaptureEndsSource = true
	case Memory:
		c.Retention, c.Clones = providers.RetainMemory, false
	case NoWorkspace:
		c.Workspace = providers.WorkspaceNone
	case NoSuspension:
		c = providers.Capabilities{Workspace: providers.WorkspaceDirectory}
	}
	return c
}
