package lifecycle

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

// sandboxPrefix begins every sandbox's ID, and no name.
const sandboxPrefix = "sb"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func validateCreate(req api.Create) error {
	if req.Name != "" && (!validName.MatchString(req.Name) || strings.HasPrefix(req.Name, sandboxPrefix+"-")) {
		return api.Errorf(api.ErrBadRequest, "the name %.80q must be 1 to 64 letters, digits, '.', '_' or '-', "+
			"begin with a letter or digit, and not begin with %s-", req.Name, sandboxPrefix)
	}
	var env []string
	for name, value := range req.Configuration.Env {
		if name == "" || strings.Contains(name, "=") {
			return api.Errorf(api.ErrBadRequest, "%.80q cannot name an environment variable", name)
		}
		env = append(env, name, value)
	}
	return cmp.Or(
		validateText("the key", api.MaxKey, req.Key), validateText("the environment", api.MaxText, env...),
		validateText("the init command", api.MaxText, req.Configuration.Init...),
		validateText("the start command", api.MaxText, req.Configuration.Start...),
	)
}

func validateText(what string, limit int, parts ...string) error {
	size := len(parts) - 1
	for _, part := range parts {
		if size += len(part); strings.ContainsRune(part, 0) {
			return api.Errorf(api.ErrBadRequest, "%s holds a NUL byte", what)
		}
	}
	if size > limit {
		return api.Errorf(api.ErrTooLarge, "%s has %d bytes; the limit is %d", what, size, limit)
	}
	return nil
}

// cleanInput checks an input, and fills in its defaults.
func cleanInput(in api.Input, streamed bool) (api.Input, error) {
	const maxPath = 4096
	err := cmp.Or(validateText("the key", api.MaxKey, in.Key), validateText("the command", api.MaxText, in.Argv...), validateText("the path", maxPath, in.Path))
	if err != nil {
		return in, err
	}
	if len(in.Data) > api.MaxData {
		return in, api.Errorf(api.ErrTooLarge, "the data has %d bytes; the limit is %d", len(in.Data), api.MaxData)
	}
	if year := in.Deadline.UTC().Year(); year < 1 || year > 9999 {
		return in, api.Errorf(api.ErrBadRequest, "the deadline must lie in the years 1 to 9999")
	}
	switch in.Kind = cmp.Or(in.Kind, api.KindCommand); in.Kind {
	case api.KindCommand:
		if len(in.Argv) == 0 || in.Argv[0] == "" || in.Path != "" {
			return in, api.Errorf(api.ErrBadRequest, "a command needs argv, and takes no path")
		}
	case api.KindUpload, api.KindDownload, api.KindList:
		path, err := agent.WorkspacePath(in.Path)
		switch {
		case err != nil:
			return in, api.Errorf(api.ErrBadRequest, "the path %.200q leaves the workspace", in.Path)
		case in.Kind == api.KindDownload && !streamed:
			return in, api.Errorf(api.ErrBadRequest, "a download is a GET of the sandbox's file")
		case len(in.Argv) > 0 || in.Kind == api.KindList && len(in.Data) > 0:
			return in, api.Errorf(api.ErrBadRequest, "a file operation takes no argv, and a listing no data")
		case in.Kind != api.KindList && (path == "." || strings.HasSuffix(in.Path, "/")):
			return in, api.Errorf(api.ErrBadRequest, "the %s needs the path of a file, not %.200q", in.Kind, in.Path)
		}
		in.Path = path
	default:
		return in, api.Errorf(api.ErrBadRequest, "unknown kind of input %.40q", in.Kind)
	}
	return in, nil
}
