package postgres

import (
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
)

// Sources other than a URL.
const (
	Private   = "private"
	Container = "container"
)

// SourceVariable can hold the source, to keep a password out of the arguments.
const SourceVariable = "WAKEPROOF_DATABASE"

// SourceFromEnv takes SourceVariable out of the environment, which helpers and runtimes inherit.
var SourceFromEnv = sync.OnceValue(func() string {
	defer os.Unsetenv(SourceVariable)
	return os.Getenv(SourceVariable)
})

// CheckSource refuses a source that Start would not understand, without repeating it: it may hold a password.
func CheckSource(source string) error {
	_, err := parseSource(source)
	return err
}

func parseSource(source string) (*url.URL, error) {
	source = strings.TrimSpace(source)
	if source == "" || strings.EqualFold(source, Private) || strings.EqualFold(source, Container) {
		return nil, nil
	}
	u, err := url.Parse(source)
	if err != nil && strings.Contains(source, "@") {
		return nil, errors.New("the database URL is not valid" + escapeAdvice)
	}
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") || u.Opaque != "" {
		return nil, errors.New("the database must be private, container, or a URL such as postgres://user@host/db")
	}
	// With a raw /, ? or # in the password, its halves pass for the host, the path or an option.
	query, err := url.ParseQuery(u.RawQuery)
	stray := err != nil || strings.Contains(source, "#") || strings.Contains(u.EscapedPath(), "@") || u.Path == "" && u.User == nil && u.Port() != "" && strings.Contains(u.RawQuery, "@")
	for option, values := range query {
		stray = stray || strings.Contains(option, "@") || slices.Contains(values, "") && !strings.Contains(u.RawQuery, option+"=")
	}
	if stray {
		return nil, errors.New("the database URL is ambiguous" + escapeAdvice)
	}
	return u, nil
}

const escapeAdvice = "; in a name or password, write / as %2F, ? as %3F, # as %23, @ as %40, & as %26 and % as %25"

// Redact returns the source without its password, for logs and reports.
func Redact(source string) string {
	u, err := parseSource(source)
	if err != nil {
		return "(invalid)"
	}
	if u == nil {
		return source
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	query := u.Query()
	maps.DeleteFunc(query, func(option string, _ []string) bool { return strings.Contains(strings.ToLower(option), "password") })
	u.RawQuery = query.Encode()
	return u.String()
}
