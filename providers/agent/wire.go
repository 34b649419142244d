// Package agent is the daemon in the guest that runs Turns, parks and wakes, and its client.
//
// Machine holds the decisions and touches nothing. Run gives it the real effects, which touch the
// workspace, the agent's own descendants and, only under a kernel other than the host's, the clock
// and the random number generator.
package agent

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"time"

	"github.com/wakeproof/wakeproof/providers"
)

// WireVersion is the version of the agent protocol. Both sides refuse any other. A guest keeps its
// agent through an upgrade of the host, so additions leave the version alone and show in Status.
const WireVersion = 1

// Limits of the protocol. Encoded, each message fits in providers.MaxStream.
const (
	// MaxInput bounds a file that is uploaded in one message, and a Turn's standard input.
	MaxInput = 4 << 20
	// MaxOutput bounds each of a Turn's two streams. The rest is dropped.
	MaxOutput = 2 << 20
	// MaxEntries bounds a listing.
	MaxEntries = 10_000
	// MaxRunning bounds the Turns that run at once.
	MaxRunning = 64
	// MaxTurnID bounds the length of a Turn's ID.
	MaxTurnID = 128
)

// Op names an operation.
type Op string

// The operations.
const (
	OpPing     Op = "ping"
	OpEnrol    Op = "enrol"
	OpTurn     Op = "turn"
	OpAwait    Op = "await"
	OpUpload   Op = "upload"
	OpList     Op = "list"
	OpPark     Op = "park"
	OpProve    Op = "prove"
	OpActivate Op = "activate"

	// These are the steps of a Transfer.
	OpWrite    Op = "write"
	OpPublish  Op = "publish"
	OpDiscard  Op = "discard"
	OpRead     Op = "read"
	OpStart    Op = "start"
	OpResident Op = "resident"
)

// Secret is a credential or a suspension secret. It does not print.
type Secret string

// NewSecret returns a random secret.
func NewSecret() Secret { return Secret(rand.Text()) }

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[secret]") }

func (s Secret) matches(other Secret) bool { return s != "" && hmac.Equal([]byte(s), []byte(other)) }

// Suspension is one attempt to park a guest. The caller stores it before it parks.
type Suspension struct {
	// Number is positive, and higher than that of any earlier attempt on this guest. It is how the
	// agent tells a delayed request from a current one.
	Number int64  `json:"number"`
	Secret Secret `json:"secret,omitempty"`
}

// sign proves the secret for one purpose, so that no proof can be replayed as another.
func (s Suspension) sign(purpose, subject string) []byte {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	fmt.Fprintf(mac, "%s %d %s", purpose, s.Number, subject)
	return mac.Sum(nil)
}

func (s Suspension) signActivation(gen providers.Generation, credential Secret) []byte {
	return s.sign("activate", fmt.Sprintf("%d %s", gen, string(credential)))
}

// TurnID names a Turn. The agent runs each at most once.
type TurnID string

// Turn is a command to run in the workspace.
type Turn struct {
	ID      TurnID            `json:"id"`
	Command providers.Command `json:"command,omitzero"`
	// Timeout, if set, is when the command's process group is killed.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
}

// Entry is one item of a listing.
type Entry struct {
	Name string      `json:"name"`
	Size int64       `json:"size"`
	Mode fs.FileMode `json:"mode"`
}

// Repair is what a guest needs from outside after it was stopped for a while.
type Repair struct {
	Now     time.Time `json:"now"`
	Entropy []byte    `json:"entropy"`
	// HostKernel is the caller's boot ID. A guest that shares that kernel repairs nothing.
	HostKernel string `json:"host_kernel"`
}

// Phase is whether the agent admits work.
type Phase string

// The phases.
const (
	PhaseNew    Phase = "new"
	PhaseActive Phase = "active"
	PhaseParked Phase = "parked"
)

// Status is the agent's account of itself.
type Status struct {
	// Boot is drawn when the agent starts: it survives a restore, and not a reboot.
	Boot       string               `json:"boot"`
	Phase      Phase                `json:"phase"`
	Generation providers.Generation `json:"generation"`
	// Suspension is the highest Number that was parked or rolled back.
	Suspension int64 `json:"suspension"`
	// Running counts the Turns that have no result yet.
	Running int `json:"running"`
	// Transfers says that the agent knows the steps of a Transfer.
	Transfers bool `json:"transfers,omitempty"`
	// WorkspaceFault says why the workspace no longer takes writes. Only Client.Check looks for one.
	WorkspaceFault string `json:"workspace_fault,omitempty"`
}

// Request is what `wakeproof-guest call` reads.
type Request struct {
	WireVersion int `json:"wire_version"`
	Op          Op  `json:"op"`
	// Credential is the current one; for enrol and activate, the one to take.
	Credential Secret `json:"credential,omitempty"`

	Generation providers.Generation `json:"generation,omitempty"` // enrol, activate
	Env        map[string]string    `json:"env,omitempty"`        // enrol
	Turn       Turn                 `json:"turn,omitzero"`        // turn; only its ID for await and upload
	Wait       time.Duration        `json:"wait_ns,omitempty"`    // turn, await
	Path       string               `json:"path,omitempty"`       // upload, list
	Data       []byte               `json:"data,omitempty"`       // upload
	Suspension Suspension           `json:"suspension,omitzero"`  // park; only its Number for prove and activate
	Nonce      string               `json:"nonce,omitempty"`      // prove
	Proof      []byte               `json:"proof,omitempty"`      // prove, activate
	Repair     Repair               `json:"repair,omitzero"`      // activate
	Piece      Piece                `json:"piece,omitzero"`       // write, publish, read
	Check      bool                 `json:"check,omitempty"`      // ping
	Resident   Resident             `json:"resident,omitzero"`    // start; only its Name for resident
}

// Reply is what `wakeproof-guest call` writes.
type Reply struct {
	WireVersion int    `json:"wire_version"`
	Error       *Error `json:"error,omitempty"`
	Status      Status `json:"status"`

	Result  *providers.Result `json:"result,omitempty"`  // turn, await; absent while it runs
	Entries []Entry           `json:"entries,omitempty"` // list
	Proof   []byte            `json:"proof,omitempty"`   // prove
	Piece   Piece             `json:"piece,omitzero"`    // read

	Resident ResidentStatus `json:"resident,omitzero"` // start, resident
}
