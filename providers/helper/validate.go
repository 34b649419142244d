package helper

import (
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
)

// validate refuses a request that is malformed, whatever the allocation's state.
func validate(req providers.Request) error {
	bad := func(format string, args ...any) error {
		return providers.Errorf(providers.ErrBadRequest, format, args...)
	}
	op, alloc := req.Op, req.Allocation
	switch {
	case req.WireVersion != providers.WireVersion:
		return providers.Errorf(providers.ErrWireVersion, "the request has wire version %d, and this helper speaks %d", req.WireVersion, providers.WireVersion)
	case op == providers.OpDescribe:
		return nil
	case !op.Mutates() && op != providers.OpGetInfo && op != providers.OpRunCommand && op != providers.OpInspectCompute:
		return providers.Errorf(providers.ErrUnsupported, "unknown operation %.64q", op)
	case req.Deadline.IsZero():
		return bad("the request has no deadline")
	case op == providers.OpRunCommand && len(req.Command.Argv) == 0:
		return bad("the command is empty")
	case len(req.Command.Stdin) > providers.MaxStream:
		return bad("standard input has %d bytes, and the limit is %d", len(req.Command.Stdin), providers.MaxStream)
	case (op == providers.OpCreate || op == providers.OpResume) && req.Generation < 1:
		return bad("generation %d is not positive", req.Generation)
	}
	if err := req.Spec.Network.Validate(); err != nil {
		return bad("network: %v", err)
	}

	ids := [][2]string{
		{"installation", string(req.Config.Installation)}, {"allocation", string(alloc.ID)}, {"sandbox", string(alloc.Sandbox)},
	}
	if op.Mutates() {
		ids = append(ids, [2]string{"operation ID", string(req.OperationID)})
	}
	if op == providers.OpResume || op == providers.OpDeleteSnapshot {
		ids = append(ids, [2]string{"snapshot ID", string(req.Snapshot.ID)})
	}
	for _, id := range ids {
		if !validID(id[1]) {
			return bad("%s %.80q is not 1 to 64 characters of a-z, 0-9 and '-'", id[0], id[1])
		}
	}
	for _, dir := range []string{alloc.StateDir, alloc.SnapshotDir, alloc.WorkspaceDir} {
		if !filepath.IsAbs(dir) {
			return bad("the state, snapshot and workspace directories must be absolute; got %.200q", dir)
		}
	}
	return nil
}

func validID(id string) bool {
	for _, r := range id {
		if (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' {
			return false
		}
	}
	return id != "" && len(id) <= 64
}
