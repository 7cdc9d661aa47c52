package database_test

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/outbound/database"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/testenv"
)

const write = `insert into t (id) values (7) on conflict do nothing`

// waitsFor checks that many writes at once all wait for an outage, and that it is named.
func (c client) waitsFor(cause, sql string) {
	c.t.Helper()
	var writes sync.WaitGroup
	for range 20 {
		writes.Go(func() {
			err := c.exec(c.t.Context(), statement(sql))
			_, down := errors.AsType[*pipeline.DownError](err)
			if meaning(err) != "wait" || !down || !regexp.MustCompile(cause).MatchString(err.Error()) {
				c.t.Errorf("got %s (%v), want a wait for %s", meaning(err), err, cause)
			}
		})
	}
	writes.Wait()
}

// recovers checks that a write goes through in the end, with no attempt spent.
func (c client) recovers() {
	c.t.Helper()
	testenv.Eventually(c.t, "a write goes through", func() bool {
		err := c.exec(c.t.Context(), statement(write))
		if err != nil && meaning(err) != "wait" {
			c.t.Fatalf("got %v", err)
		}
		return err == nil
	})
}

func postgresOutages(t *testing.T, server *testenv.PostgresServer) {
	admin := func(statements ...string) {
		conn, err := pgx.Connect(t.Context(), server.URL())
		check(t, err)
		defer conn.Close(t.Context())
		for _, sql := range statements {
			_, err := conn.Exec(t.Context(), sql)
			check(t, err)
		}
	}
	const (
		create = `create database shop owner ann`
		kick   = `select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'ann'`
	)
	admin(`create user ann`, create)
	address, err := url.Parse(server.URL())
	check(t, err)
	address.User, address.Path = url.User("ann"), "/shop"
	t.Setenv("SHOP", address.String())
	c := newClient(t, pack.Database{Postgres: "SHOP"}, nil)
	c.recovers()

	for _, outage := range []struct{ begin, cause, end string }{
		{`alter user ann set default_transaction_read_only = on`, "read-only", `alter user ann reset all`},
		{`alter user ann connection limit 0`, "too many connections", `alter user ann connection limit -1`},
		{`alter user ann nologin`, "not permitted to log in", `alter user ann login`},
		{`drop database shop with (force)`, "does not exist", create}, // and so the setup must run again
	} {
		admin(outage.begin, kick)
		testenv.Eventually(t, "a new session meets "+outage.cause, func() bool {
			err := c.exec(t.Context(), statement(write))
			if meaning(err) != "wait" {
				t.Fatalf("%s: got %v", outage.begin, err)
			}
			return strings.Contains(err.Error(), outage.cause)
		})
		c.waitsFor(outage.cause, write)
		admin(outage.end)
		c.recovers()
	}

	// A session that stays read-only, though new ones can write.
	c.expect(`1 [{"set_config":"on"}]`, `select set_config('default_transaction_read_only', 'on', false)`)
	c.recovers()

	server.Stop()
	c.waitsFor(address.Host, write)
	server.Start(t)
	c.recovers()
}

func TestASilentPostgresSpendsNoAttempt(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	t.Setenv("SILENT", "postgres://ann@"+silent.Addr().String()+"/shop?connect_timeout=1")
	c := newClient(t, pack.Database{Postgres: "SILENT"}, nil)
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := c.exec(impatient, statement(write)); meaning(err) != "wait" {
		t.Errorf("within a short timeout: got %v", err)
	}
	c.waitsFor("timeout", write)
}

func TestTroubleWithASQLiteFileMakesWorkWait(t *testing.T) {
	t.Run("locked", func(t *testing.T) {
		c := sqliteClient(t)
		c.recovers()
		other, err := sql.Open("sqlite3", (&url.URL{Scheme: "file", Path: c.spec.SQLite}).String())
		check(t, err)
		defer other.Close()
		_, err = other.ExecContext(t.Context(), `begin immediate`)
		check(t, err)
		c.waitsFor("locked", write)
		check(t, other.Close())
		c.recovers()
	})
	t.Run("full", func(t *testing.T) {
		c := sqliteClient(t)
		check(t, c.exec(t.Context(), statement(`pragma max_page_count = 1`))) // for this connection
		c.waitsFor("full", `insert into t (note) values (zeroblob(100000))`)
		c.recovers()
	})
	t.Run("removed, and then not a database", func(t *testing.T) {
		c := sqliteClient(t)
		c.recovers()
		for _, suffix := range []string{"", "-wal", "-shm"} {
			check(t, os.Remove(c.spec.SQLite+suffix))
		}
		check(t, os.Mkdir(c.spec.SQLite, 0o700))
		c.waitsFor("removed or replaced|unable to open", write)
		testenv.Eventually(t, "it tries to open the file again", func() bool {
			return strings.Contains(c.exec(t.Context(), statement(write)).Error(), "unable to open")
		})
		check(t, os.Remove(c.spec.SQLite))
		c.recovers()
		c.expect(`1 [{"id":7}]`, `select id from t`)
	})
}

func TestOnePathNeverNamesTwoSQLiteFiles(t *testing.T) {
	files, spec := newFiles(t), pack.Database{SQLite: "data/shop.db"}
	t.Chdir(t.TempDir())
	first := newClient(t, spec, files)
	first.recovers()
	newClient(t, spec, files).expect(`1 [{"id":7}]`, `select id from t`) // another process beside it
	first.pool.Close()

	t.Chdir(t.TempDir())
	elsewhere := newClient(t, spec, files)
	err := elsewhere.exec(t.Context(), statement(write))
	remedy := regexp.MustCompile(`would write another.*echo (\w+) > (.+)$`).FindStringSubmatch(err.Error())
	if _, statErr := os.Stat(spec.SQLite); meaning(err) != "wait" || remedy == nil || statErr == nil {
		t.Fatalf("got %v, and of the second file %v", err, statErr)
	}
	check(t, os.WriteFile(remedy[2], []byte(remedy[1]+"\n"), 0o600))
	elsewhere.recovers()

	t.Chdir(t.TempDir())
	newClient(t, spec, &database.Files{Bucket: files.Bucket, Decides: true}).recovers()
}
