package pack

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/pack/yamldoc"
)

// A Database is where sql steps run: PostgreSQL or SQLite.
type Database struct {
	Postgres string `json:"postgres,omitempty" doc:"The name of the secret that holds a PostgreSQL connection string."`
	SQLite   string `json:"sqlite,omitempty" doc:"The path of a SQLite file, which is created if need be."`
	Setup    string `json:"setup,omitempty" doc:"Statements that each process runs before its first step, such as CREATE TABLE IF NOT EXISTS."`
}

// A SQLStep is one or more statements that commit together. Each formula in
// them is a bound parameter.
type SQLStep struct {
	Database    string   `json:"database,omitempty" doc:"The name of a database in this pack. Not needed if there is only one."`
	Query       string   `json:"query,omitempty" doc:"One statement. Each formula in it is a bound parameter, and takes no quotes."`
	Transaction []string `json:"transaction,omitempty" doc:"In place of query: statements that commit together. The result is the last one's."`
	Timeout     Duration `json:"timeout,omitempty" doc:"The longest that the step may take. Defaults to 30s."`
}

// Statements returns Transaction, or Query alone.
func (s *SQLStep) Statements() []string {
	if s.Query != "" {
		return []string{s.Query}
	}
	return s.Transaction
}

// Database finds a database by its name. The empty name finds a pack's only one.
func (p *Pack) Database(name string) (Database, bool) {
	if name == "" && len(p.Databases) == 1 {
		for only := range p.Databases {
			name = only
		}
	}
	database, ok := p.Databases[name]
	return database, ok
}

func checkDatabases(c checker, databases map[string]Database) {
	for _, name := range slices.Sorted(maps.Keys(databases)) {
		databases[name].check(c.at(name))
	}
}

func (d Database) check(c checker) {
	if (d.Postgres == "") == (d.SQLite == "") {
		c.failf("give either postgres or sqlite")
	}
	checkOptionalSecrets(c, map[string]string{"postgres": d.Postgres})
	if strings.Contains(d.SQLite+d.Setup, "{!") {
		c.failf("cannot hold a formula: a database does not depend on an event")
	}
}

func (s *SQLStep) check(c checker, names []string) {
	switch _, ok := c.pack.Database(s.Database); {
	case len(c.pack.Databases) == 0:
		c.at("database").failf("the pack has no databases")
	case !ok && s.Database == "":
		c.at("database").failf("is required, since the pack has several databases")
	case !ok:
		c.at("database").failf("no database is named %q%s", s.Database, yamldoc.Suggest(s.Database, maps.Keys(c.pack.Databases)))
	}
	if (s.Query == "") == (len(s.Transaction) == 0) {
		c.failf("give either query or transaction")
	}
	if s.Query != "" {
		checkStatement(c.at("query"), s.Query, names)
	}
	for i, statement := range s.Transaction {
		checkStatement(c.at("transaction", i), statement, names)
	}
}

var (
	// sqlInert matches strings, quoted names and comments.
	sqlInert = regexp.MustCompile(`(?s)\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|\$\w*\$.*?\$\w*\$|--[^\n]*|/\*.*?\*/`)
	// sqlControl matches what would end or change a transaction that other runs share.
	sqlControl   = regexp.MustCompile(`(?i)^(begin|start|commit|end|rollback|abort|savepoint|release|prepare|set|reset|pragma|copy)\b`)
	sqlParameter = regexp.MustCompile(`\B\$\d`)
)

func checkStatement(c checker, statement string, names []string) {
	const mark = "\x00"
	shape, err := outline(statement, names, mark)
	if err != nil {
		c.failf("%v", err)
		return
	}
	code := strings.TrimRight(strings.TrimSpace(sqlInert.ReplaceAllString(shape, " ")), ";")
	switch {
	case code == "":
		c.failf("holds no statement")
	case strings.Count(code, mark) != strings.Count(shape, mark):
		c.failf("a formula is a bound parameter, so it cannot stand inside quotes or a comment; drop the quotes around it")
	case strings.Contains(code, ";"):
		c.failf("holds several statements; list them under transaction")
	case sqlControl.MatchString(code):
		c.failf("a step cannot use %s, since its transaction may be shared", strings.ToUpper(sqlControl.FindString(code)))
	case sqlParameter.MatchString(code):
		c.failf("write a parameter as a formula, such as {!event.sourceId}, and not as $1")
	}
}
