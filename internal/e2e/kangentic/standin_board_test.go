package kangentic_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	_ "modernc.org/sqlite"
)

// project keeps its board in SQLite, so that the profile's statements really run.
type project struct {
	t        *testing.T
	id, name string
	db       *sql.DB
	backlog  map[string]string // titles by id
}

func newProject(t *testing.T, name string) *project {
	db, err := sql.Open("sqlite", ":memory:")
	must(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	p := &project{t: t, id: uuid.NewString(), name: name, db: db, backlog: map[string]string{}}
	p.exec(`
		CREATE TABLE swimlanes (id INTEGER PRIMARY KEY, name, role, is_archived DEFAULT 0, auto_spawn DEFAULT 1);
		CREATE TABLE tasks (id, display_id INTEGER PRIMARY KEY AUTOINCREMENT, title, description, swimlane_id, session_id, archived_at);
		CREATE TABLE sessions (id, task_id);
		INSERT INTO swimlanes (name, role, auto_spawn) VALUES ('To Do', 'todo', 0);
		INSERT INTO swimlanes (name) VALUES ('Planning'), ('Executing'), ('Code Review'), ('Tests'), ('Ship It');
		INSERT INTO swimlanes (name, role, is_archived, auto_spawn) VALUES ('Done', 'done', 1, 0)`)
	return p
}

func (p *project) exec(statement string, values ...any) {
	if _, err := p.db.Exec(statement, values...); err != nil {
		p.t.Error(err)
	}
}

// query returns the columns' names, and then the rows, as the app prints their cells.
func (p *project) query(statement string, values ...any) ([][]string, error) {
	rows, err := p.db.Query(statement, values...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	table := [][]string{names}
	for err == nil && rows.Next() {
		cells, targets := make([]string, len(names)), make([]any, len(names))
		for i := range cells {
			targets[i] = (*cell)(&cells[i])
		}
		err = rows.Scan(targets...)
		table = append(table, cells)
	}
	if err != nil {
		return nil, err
	}
	return table, rows.Err()
}

type cell string

func (c *cell) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		*c = "NULL"
	case float64: // JavaScript prints a whole number without a point
		*c = cell(strconv.FormatFloat(value, 'f', -1, 64))
	default:
		*c = cell(fmt.Sprint(value))
	}
	return nil
}

func (p *project) rows(statement string, values ...any) [][]string {
	table, err := p.query(statement, values...)
	if err != nil {
		p.t.Error(err)
		return nil
	}
	return table[1:]
}

type column struct {
	id, name, role, tasks string
	hidden, spawns        bool
}

func (p *project) columns() (columns []column) {
	for _, row := range p.rows(`SELECT id, name, COALESCE(role, 'custom'), is_archived, auto_spawn,
		(SELECT COUNT(*) FROM tasks WHERE swimlane_id = s.id AND archived_at IS NULL) FROM swimlanes s`) {
		columns = append(columns, column{row[0], row[1], row[2], row[5], row[3] == "1", row[4] == "1"})
	}
	return columns
}

// column takes the first of that name in any letter case, or To Do for no name.
func (p *project) column(name string) (column, bool) {
	columns := p.columns()
	i := slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) || name == "" && c.role == "todo" })
	if i < 0 {
		return column{}, false
	}
	return columns[i], true
}

type task struct{ id, number, title, description, column string }

func (p *project) tasks(condition string, values ...any) (tasks []task) {
	for _, row := range p.rows(`SELECT t.id, display_id, title, description, name
		FROM tasks t JOIN swimlanes s ON s.id = swimlane_id WHERE `+condition, values...) {
		tasks = append(tasks, task{row[0], row[1], row[2], row[3], row[4]})
	}
	return tasks
}

// task reads a number as loosely as JavaScript does.
func (p *project) task(id string) (task, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(id), 64)
	if whole, hexErr := strconv.ParseInt(strings.TrimSpace(id), 0, 64); err != nil && hexErr == nil {
		number = float64(whole)
	}
	tasks := p.tasks("display_id = ? OR t.id = ?", number, id)
	if len(tasks) == 0 {
		return task{}, false
	}
	return tasks[0], true
}

func (p *project) add(title, description string, to column) task {
	id := uuid.NewString()
	p.exec("INSERT INTO tasks (id, title, description, swimlane_id) VALUES (?, ?, ?, CAST(? AS INTEGER))", id, title, description, to.id)
	return p.tasks("display_id = last_insert_rowid()")[0]
}
