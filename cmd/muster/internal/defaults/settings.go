package defaults

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// setting is the default for one option.
type setting struct {
	line int
	// table is the command that it is for, or the root at the top of the file.
	table  *cobra.Command
	name   string
	values []string
}

// settings checks the whole file against all commands, so that a slip shows at once and not when its command is next used.
func (d *Defaults) settings(root *cobra.Command, entries []entry) ([]setting, error) {
	type place struct {
		table        *cobra.Command
		name, member string
	}
	var settings []setting
	lines := map[place]int{}
	for _, e := range entries {
		table, key := tableOf(root, &e)
		if len(key) == 0 {
			continue
		}
		flag := d.flagIn(table, key[0])
		if flag == nil {
			return nil, &lineError{e.line, d.unknown(table, key[0], len(key) > 1 || e.kind == unstable.Table)}
		}
		values, err := valuesFor(flag, key[1:], &e)
		if err != nil {
			return nil, &lineError{e.line, err}
		} else if e.kind == unstable.Table {
			continue
		}
		at := place{table, flag.Name, strings.Join(key[1:], ".")}
		if first := lines[at]; first != 0 {
			return nil, errorAt(e.line, "%s is set already, in line %d", flag.Name, first)
		}
		lines[at] = e.line
		settings = append(settings, setting{e.line, table, flag.Name, values})
	}
	return settings, nil
}

// fold makes keep_order, Keep-Order and --keep-order the same.
func fold(key string) string {
	return strings.TrimLeft(strings.ReplaceAll(strings.ToLower(key), "_", "-"), "-")
}

// tableOf parts a key into the command that it begins with and the rest. A value's last part is never a
// command, so driver = "head" is an option.
func tableOf(cmd *cobra.Command, e *entry) (*cobra.Command, []string) {
	key := e.key
	for len(key) > 1 || len(key) == 1 && e.kind == unstable.Table {
		i := slices.IndexFunc(cmd.Commands(), func(c *cobra.Command) bool { return c.Name() == fold(key[0]) })
		if i < 0 {
			break
		}
		cmd, key = cmd.Commands()[i], key[1:]
	}
	return cmd, key
}

// flagIn returns the option that a key means in a table, or nil.
func (d *Defaults) flagIn(table *cobra.Command, key string) *pflag.Flag {
	commands := []*cobra.Command{table}
	if !table.HasParent() {
		commands = slices.DeleteFunc(slices.Clone(table.Commands()), func(c *cobra.Command) bool { return !slices.Contains(d.Shared, c.Name()) })
	}
	key = fold(key)
	for _, cmd := range commands {
		// An abbreviation is for typing. In a file, a slip could pass for one.
		if flag := cmd.Flag(key); flag != nil && d.accepts(cmd, flag) && (flag.Name == key || !strings.HasPrefix(flag.Name, key)) {
			return flag
		}
	}
	return nil
}

// accepts reports whether a command takes a default for one of its flags.
func (d *Defaults) accepts(cmd *cobra.Command, flag *pflag.Flag) bool {
	if _, general := d.General[flag.Name]; general {
		return true
	}
	return flag.Name != "help" && flag.Name != configFlag && !slices.Contains(d.Explicit, cmd.Name()) && flag.Annotations[excludedKey] == nil
}

// unknown explains a key that means nothing in its table.
func (d *Defaults) unknown(table *cobra.Command, key string, isTable bool) error {
	// Cobra measures spellings only between commands, so each candidate poses as one.
	speller := new(cobra.Command)
	offer := func(name string) {
		speller.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	var elsewhere []string
	walk(table.Root(), func(cmd *cobra.Command) {
		if isTable && cmd.Parent() == table && !cmd.Hidden {
			offer(cmd.Name())
		}
		if cmd.HasParent() && d.flagIn(cmd, key) != nil {
			elsewhere = append(elsewhere, header(cmd))
		}
		visit := func(flag *pflag.Flag) {
			if !isTable && !flag.Hidden && d.flagIn(table, flag.Name) != nil {
				offer(flag.Name)
			}
		}
		cmd.Flags().VisitAll(visit)
		cmd.PersistentFlags().VisitAll(visit)
	})
	problem := fmt.Sprintf("there is no option %q", key)
	switch {
	case isTable:
		problem = fmt.Sprintf("there is no command %q", key)
	case table.HasParent() && table.Flag(fold(key)) != nil && table.Flag(fold(key)).Name == fold(key):
		return fmt.Errorf("`%s` takes no default for --%s", table.CommandPath(), fold(key))
	case len(elsewhere) > 0:
		return fmt.Errorf("%s has no meaning here; put it under %s", fold(key), strings.Join(elsewhere, " or "))
	case table.HasParent():
		problem += " for " + header(table)
	}
	var near []string
	for ; len(near) == 0 && speller.SuggestionsMinimumDistance <= 2; speller.SuggestionsMinimumDistance++ { // the nearest only
		near = speller.SuggestionsFor(fold(key))
	}
	slices.Sort(near)
	if near = slices.Compact(near); len(near) > 0 && fold(key) != "" {
		return fmt.Errorf("%s; did you mean %s?", problem, strings.Join(near, " or "))
	}
	return fmt.Errorf("%s; tables are named after commands, and keys after their long options", problem)
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

// header is how a command's table begins, such as [launch.ssh].
func header(cmd *cobra.Command) string {
	return "[" + strings.Join(strings.Fields(cmd.CommandPath())[1:], ".") + "]"
}

// valuesFor checks the type of a value, and returns one text for each use of the flag. member is what follows
// the option's name in the key: resource.licence = 2 means --resource licence=2.
func valuesFor(flag *pflag.Flag, member []string, e *entry) ([]string, error) {
	isSwitch := flag.Value.Type() == "bool"
	placeholder, _ := pflag.UnquoteUsage(flag)
	switch {
	case len(member) > 1 || (len(member) == 1 || e.kind == unstable.Table) && !repeatable(flag):
		return nil, fmt.Errorf("%s takes a value, not a table", flag.Name)
	case e.kind == unstable.Table:
		return nil, nil
	case len(member) == 1 && e.kind != unstable.Array:
		return []string{member[0] + "=" + e.values[0]}, nil
	case isSwitch && e.kind != unstable.Bool:
		return nil, fmt.Errorf("%s takes true or false, with no quotes", flag.Name)
	case !isSwitch && e.kind == unstable.Bool:
		return nil, fmt.Errorf("%s takes a value (%s) in quotes or a number, not %s", flag.Name, placeholder, e.values[0])
	case e.kind != unstable.Array || repeatable(flag) && len(member) == 0:
		return e.values, nil
	case placeholder == "LIST" || placeholder == "CODES":
		return []string{strings.Join(e.values, ",")}, nil
	}
	return nil, fmt.Errorf("%s takes one value, not a list", strings.Join(append([]string{flag.Name}, member...), "."))
}

// repeatable reports whether the uses of a flag add up. A flag of muster's own type says so itself.
func repeatable(flag *pflag.Flag) bool {
	if own, ok := flag.Value.(interface{ Repeatable() bool }); ok {
		return own.Repeatable()
	}
	_, isSlice := flag.Value.(pflag.SliceValue)
	return isSlice || strings.HasPrefix(flag.Value.Type(), "stringTo")
}
