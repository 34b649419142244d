package agent

import (
	"crypto/hmac"
	"strings"
)

func (m *Machine) enrol(req Request) *Error {
	if req.Generation <= 0 || req.Credential == "" {
		return refuse(ErrBadRequest, "enrolment needs a positive generation and a credential")
	}
	for name, value := range req.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return refuse(ErrBadRequest, "%.100q cannot be set as an environment variable", name)
		}
	}
	if m.status.Phase != PhaseNew {
		return m.isCurrent(req)
	}
	m.status.Phase, m.status.Generation = PhaseActive, req.Generation
	m.credential, m.env = req.Credential, req.Env
	return nil
}

// isCurrent accepts a request that asks for the generation and credential that are in force.
func (m *Machine) isCurrent(req Request) *Error {
	if err := m.authenticate(req.Credential); err != nil {
		return err
	}
	if req.Generation != m.status.Generation {
		return refuse(ErrStale, "the guest is generation %d, not %d", m.status.Generation, req.Generation)
	}
	return nil
}

func (m *Machine) park(req Request) *Error {
	if err := m.authenticate(req.Credential); err != nil {
		return err
	}
	parked := m.status.Phase == PhaseParked
	switch s := req.Suspension; {
	case s.Number <= 0 || s.Secret == "":
		return refuse(ErrBadRequest, "parking needs a positive suspension number and a secret")
	case parked && s.Number == m.suspension.Number && m.suspension.Secret.matches(s.Secret):
		return nil
	case s.Number <= m.status.Suspension:
		return m.overtaken(s)
	case parked:
		return m.admit(req.Credential)
	case m.status.Running > 0:
		return refuse(ErrBusy, "Turns still running: %d", m.status.Running)
	}
	if err := m.effects.Freeze(); err != nil {
		m.effects.Thaw()
		return refuse(ErrBusy, "%v", err)
	}
	if err := m.effects.Sync(); err != nil {
		m.effects.Thaw()
		return refuse(ErrGuest, "syncing the workspace: %v", err)
	}
	m.status.Phase, m.status.Suspension, m.suspension = PhaseParked, req.Suspension.Number, req.Suspension
	return nil
}

func (m *Machine) overtaken(s Suspension) *Error {
	return refuse(ErrStale, "suspension %d is over: the guest has seen suspension %d", s.Number, m.status.Suspension)
}

func (m *Machine) checkProof(req Request, want []byte) *Error {
	if m.suspension.Secret == "" || req.Suspension.Number != m.suspension.Number {
		return refuse(ErrProof, "the guest was last parked for suspension %d, not %d", m.suspension.Number, req.Suspension.Number)
	}
	if !hmac.Equal(req.Proof, want) {
		return refuse(ErrProof, "the guest holds another secret for suspension %d", m.suspension.Number)
	}
	return nil
}

func (m *Machine) prove(req Request) ([]byte, *Error) {
	if err := m.enrolled(); err != nil {
		return nil, err
	}
	if err := m.checkProof(req, m.suspension.sign("host", req.Nonce)); err != nil {
		return nil, err
	}
	return m.suspension.sign("guest", req.Nonce), nil
}

func (m *Machine) activate(req Request) *Error {
	if err := m.enrolled(); err != nil {
		return err
	}
	var err *Error
	switch {
	case req.Credential == "":
		err = refuse(ErrBadRequest, "activation needs a credential")
	case req.Suspension.Number < m.status.Suspension:
		err = m.overtaken(req.Suspension)
	case m.status.Phase == PhaseParked && req.Generation > m.status.Generation:
		err = m.checkProof(req, m.suspension.signActivation(req.Generation, req.Credential))
	default:
		// A repetition, or a rollback. The park that it undoes may not have arrived yet, so the
		// credential authenticates it, not the secret.
		err = m.isCurrent(req)
	}
	if err != nil {
		return err
	}
	if m.status.Phase == PhaseParked {
		if err := m.effects.Repair(req.Repair); err != nil {
			return refuse(ErrGuest, "%v", err)
		}
		m.effects.Thaw()
	}
	m.status.Phase, m.status.Generation, m.status.Suspension = PhaseActive, req.Generation, req.Suspension.Number
	m.credential = req.Credential
	return nil
}
