package lifecycle

import (
	"fmt"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/store"
)

// adoptionBlockers lists why the incoming configuration may not take over what is stored.
func adoptionBlockers(stored, incoming store.Deployment, sandboxes []store.Sandbox) []string {
	var blockers []string
	first := stored.Provider == "" && len(sandboxes) == 0
	same := stored.Provider == incoming.Provider && stored.Installation == incoming.Installation
	if !first && !same {
		blockers = departureBlockers(stored, sandboxes)
		if !incoming.Maintenance {
			blockers = append(blockers, "the incoming configuration is not in maintenance")
		}
	}
	for _, sb := range sandboxes {
		switch a := sb.Allocation; {
		case a == nil:
		case a.Provider == "" || a.Installation == "":
			blockers = append(blockers, fmt.Sprintf("allocation %s of sandbox %s has no recorded backend identity", a.ID, sb.ID))
		case same && (a.Provider != incoming.Provider || a.Installation != incoming.Installation):
			blockers = append(blockers, fmt.Sprintf("allocation %s of sandbox %s belongs to provider %s, installation %s", a.ID, sb.ID, a.Provider, a.Installation))
		}
	}
	return blockers
}

// departureBlockers lists what ties the deployment to its provider.
func departureBlockers(d store.Deployment, sandboxes []store.Sandbox) []string {
	var blockers []string
	if !d.Maintenance {
		blockers = append(blockers, "maintenance is not persisted on the old installation")
	}
	for _, sb := range sandboxes {
		blocks := func(format string, args ...any) {
			blockers = append(blockers, fmt.Sprintf("sandbox %s ", sb.ID)+fmt.Sprintf(format, args...))
		}
		if sb.Waiting() {
			blocks("awaits allocation")
		}
		if sb.Allocation != nil {
			blocks("has the unreleased instance of allocation %s", sb.Allocation.ID)
		}
		if sb.Snapshot != nil {
			blocks("has the snapshot %s", sb.Snapshot.ID)
		}
		if sb.Attempt != nil {
			blocks("has the uncertain operation %s (%s)", sb.Attempt.ID, sb.Attempt.Op)
		}
		if sb.Doomed || sb.Phase == api.PhaseReleasing || len(sb.Consumed) > 0 {
			blocks("has pending cleanup")
		}
		blocks("has a workspace, which only delete removes")
	}
	return blockers
}
