package sandbox

import "github.com/wakeproof/wakeproof/providers/target"

// OmitWorkload has Load run nothing of the user's. A guest whose snapshot is restored more than once
// needs that: a service writes to the workspace as soon as it is restored, and the next restore would
// find files that are ahead of its memory.
func (b *Sandbox) OmitWorkload() {
	copied, prepared, resolved := *b.Install, *b.Install.Installation, *b.Install.Resolved
	copied.Installation, prepared.Resolved, resolved.Target.Workload = &prepared, &resolved, target.Workload{}
	b.Install = &copied
}
