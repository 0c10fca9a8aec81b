package template

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// modifier derives one text from another, as the dot of {.} does.
type modifier func(string) string

var pathForms = map[string]modifier{
	"":   nil,
	".":  func(s string) string { return dropExtensions(s, 1) },
	"/":  baseName,
	"//": dirName,
	"/.": func(s string) string { return dropExtensions(baseName(s), 1) },
}

var plusPathForms = map[string]modifier{
	"..":   func(s string) string { return dropExtensions(s, 2) },
	"...":  func(s string) string { return dropExtensions(s, 3) },
	"/..":  func(s string) string { return dropExtensions(baseName(s), 2) },
	"/...": func(s string) string { return dropExtensions(baseName(s), 3) },
	"+/":   func(s string) string { return s[:max(0, strings.LastIndexByte(s, '/'))] },
	"+.":   afterLastDot,
	"+..":  func(s string) string { return extensions(s, 2) },
	"+...": func(s string) string { return extensions(s, 3) },
}

// missingPlusForms are GNU parallel's, each with the nearest thing to use instead.
var missingPlusForms = map[string]string{
	"##":       "count the input first, since tasks start before it has all been read",
	"choose_k": "skip tasks in the command, as in [[ {1} < {2} ]] || exit 0",
	"uniq":     "skip tasks in the command, as in [[ {1} != {2} ]] || exit 0",
	"host":     "use $MUSTER_HOST",
	"sshlogin": "use $MUSTER_HOST",
	"slot":     "use {%}",
	"#":        "pad with $(printf %04d {#})", // {0#}
	"%":        "pad with $(printf %02d {%})", // {0%}
}

// parseModifier reads what follows the position or name in a placeholder.
func parseModifier(form string, plus bool) (m modifier, known bool, err error) {
	if m, known = pathForms[form]; known || !plus {
		return m, known, nil
	}
	if m, known = plusPathForms[form]; known {
		return m, true, nil
	}
	if instead, found := missingPlusForms[form]; found {
		return nil, false, errors.New("is not supported: " + instead)
	}
	for _, counter := range []string{"seq", "slot"} {
		if rest, found := strings.CutPrefix(form, counter); found && strings.IndexAny(rest, "+-*/%") == 0 {
			return nil, false, errors.New("is not supported: use the shell's arithmetic, as in $(({#}-1)) or $(({%}-1))")
		}
	}
	if rest, found := strings.CutPrefix(form, ":"); found {
		m = defaultOrSubstring(rest)
		return m, m != nil, nil
	}
	for _, f := range patternForms {
		if rest, found := strings.CutPrefix(form, f.operator); found && rest != "" {
			return f.compile(rest)
		}
	}
	return nil, false, nil
}

func baseName(s string) string { return s[strings.LastIndexByte(s, '/')+1:] }

// dirName is dirname(1). Unlike path.Dir, it does not clean the path.
func dirName(s string) string {
	parent := strings.TrimRight(s, "/")
	parent = strings.TrimRight(strings.TrimSuffix(parent, baseName(parent)), "/")
	switch {
	case parent != "":
		return parent
	case strings.HasPrefix(s, "/"):
		return "/"
	}
	return "."
}

// dropExtensions removes n extensions, or none if there are fewer.
func dropExtensions(s string, n int) string {
	stem := s
	for range n {
		i := strings.LastIndexAny(stem, "./")
		if i < 0 || stem[i] == '/' {
			return s
		}
		stem = stem[:i]
	}
	return stem
}

func afterLastDot(s string) string {
	if i := strings.LastIndexByte(s, '.'); i >= 0 {
		return s[i+1:]
	}
	return ""
}

func extensions(s string, n int) string {
	return strings.TrimPrefix(s[len(dropExtensions(s, n)):], ".")
}

// defaultOrSubstring reads the rest of {:-default}, {:offset} or {:offset:length}; nil if it is none of them.
func defaultOrSubstring(form string) modifier {
	if fallback, found := strings.CutPrefix(form, "-"); found && fallback != "" {
		return func(s string) string {
			if s == "" {
				return fallback
			}
			return s
		}
	}
	first, second, bounded := strings.Cut(form, ":")
	offset, offsetErr := strconv.ParseUint(first, 10, 31)
	length, lengthErr := strconv.ParseUint(second, 10, 31)
	if offsetErr != nil || bounded && lengthErr != nil {
		return nil
	}
	return func(s string) string {
		if s = s[min(int(offset), len(s)):]; bounded {
			s = s[:min(int(length), len(s))]
		}
		return s
	}
}

// patternForm is a --plus form that edits what a regular expression matches.
type patternForm struct {
	operator    string
	frame       string // goes around the user's expression
	everywhere  bool
	replacement string              // for a form that has none of its own
	recase      func(string) string // in place of a replacement
}

// patternForms has longer operators first.
var patternForms = []patternForm{
	{operator: "##", frame: `^(?:%s)`},
	{operator: "#", frame: `^(?U:%s)`},
	{operator: "%%", frame: `(?:%s)$`},
	{operator: "%", frame: `^((?s).*)(?:%s)$`, replacement: "${1}"},
	{operator: "//", frame: `%s`, everywhere: true},
	{operator: "/#", frame: `^(?:%s)`},
	{operator: "/%", frame: `(?:%s)$`},
	{operator: "/", frame: `%s`},
	{operator: "^^", frame: `%s`, everywhere: true, recase: strings.ToUpper},
	{operator: "^", frame: `^(?:%s)`, recase: strings.ToUpper},
	{operator: ",,", frame: `%s`, everywhere: true, recase: strings.ToLower},
	{operator: ",", frame: `^(?:%s)`, recase: strings.ToLower},
}

func (f patternForm) compile(pattern string) (m modifier, known bool, err error) {
	replacement := f.replacement
	if f.operator[0] == '/' {
		var found bool
		if pattern, replacement, found = strings.Cut(pattern, "/"); !found || pattern == "" {
			return nil, false, nil
		}
		replacement = strings.ReplaceAll(replacement, "$", "$$") // it is plain text
	}
	re, err := regexp.Compile(fmt.Sprintf(f.frame, pattern))
	if err != nil {
		return nil, false, fmt.Errorf("needs a regular expression, such as .* for any text, and %q is not one", pattern)
	}
	limit := 1
	if f.everywhere {
		limit = -1
	}
	return func(s string) string {
		var out []byte
		done := 0
		for _, match := range re.FindAllStringSubmatchIndex(s, limit) {
			out = append(out, s[done:match[0]]...)
			if done = match[1]; f.recase != nil {
				out = append(out, f.recase(s[match[0]:done])...)
			} else {
				out = re.ExpandString(out, replacement, s, match)
			}
		}
		return string(out) + s[done:]
	}, true, nil
}
