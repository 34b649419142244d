package racetest

// fault is a change to one file of an example: each of the old texts, and what replaces it.
type fault struct {
	name, file string
	edits      []string
}

var pythonFaults = []fault{
	{"no-lock", "helper.py", []string{"            fcntl.flock(lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if observing else 0))\n", ""}},
	{"check-outside-lock", "helper.py", []string{"            self.reload()\n            if self.record:", "            if self.record:"}},
	{"dispatch-recorded-late", "helper.py", []string{
		"            store(path, attempt)\n            reply = getattr(self, self.op)()\n",
		"            reply = getattr(self, self.op)()\n            store(path, attempt)\n",
	}},
	{"record-not-atomic", "helper.py", []string{
		`store(self.state / "allocation.json", self.record)`, `(self.state / "allocation.json").write_text(json.dumps(self.record))`,
	}},
	{"receipt-after-kill", "helper.py", []string{"        self.save()\n        source.remove()\n", "        source.remove()\n        self.save()\n"}},
	{"closing-not-exclusive", "helper.py", []string{
		"        if observing:  #", "        if observing and not path.exists():  #", "admitted\").reply}, exclusive=True)", "admitted\").reply})",
	}},
	{"orphan-not-ended", "helper.py", []string{
		"            runtime.remove()\n            self.record[\"created\"]", "            if runtime.running():\n                runtime.remove()\n            self.record[\"created\"]",
	}},
	{"outcome-before-record", "helper.py", []string{
		"self.op)()\n            self.save()\n", "self.op)()\n            store(path, attempt | {\"reply\": reply})\n            self.save()\n",
	}},
	{"renew-skips-lock", "helper.py", []string{"            fcntl.flock(lock,", "            self.op == \"renew\" or fcntl.flock(lock,"}},
}

var goFaults = []fault{
	{"no-lock", "state.go", []string{"return file, syscall.Flock(int(file.Fd()), syscall.LOCK_EX)", "_ = syscall.LOCK_EX\n\treturn file, nil"}},
	{"check-outside-lock", "state.go", []string{
		"\tdata, err := os.ReadFile(v.statePath())\n", "\terr = unread\n",
		"\tlock, err := lockFile(filepath.Join(req.Lease.Dir", "\tdata, unread := os.ReadFile(filepath.Join(req.Lease.Dir, \"vm.json\"))\n\tlock, err := lockFile(filepath.Join(req.Lease.Dir",
	}},
	{"dispatch-recorded-late", "change.go", []string{
		"\tif err := v.save(); err != nil {\n\t\treturn refuse(stuck, \"%v\", err)\n\t}\n\toutcome, err := changes[verb](v, ctx)\n",
		"\toutcome, err := changes[verb](v, ctx)\n\terr = errors.Join(err, v.save())\n",
	}},
	{"record-not-atomic", "state.go", []string{"return writeFile(v.statePath(), data)", "return os.WriteFile(v.statePath(), data, 0o600)"}},
	{"receipt-after-kill", "verbs.go", []string{"\tv.Checkpoints[c.Name] = c\n", "\t_ = m.remove(ctx)\n\tv.Checkpoints[c.Name] = c\n"}},
	{"closing-not-recorded", "change.go", []string{
		`v.record(ticket, refuse(declined, "it was asked about before it arrived"))`, `refuse(declined, "it was asked about before it arrived")`,
	}},
	{"orphan-not-ended", "change.go", []string{"killMarked(ctx, v.ticketMark())", "error(nil)"}},
}
