package route

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover-iot/drover/internal/dataplane/settings"
	"github.com/drover-iot/drover/internal/mqtt/topic"
)

var (
	tableName  = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,47}\.)?[a-z_][a-z0-9_]{0,47}$`)
	columnName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

	// reservedColumns are Drover's own and PostgreSQL's.
	reservedColumns = []string{"device_id", "received_at", "stored_at", "stored_xid", "dedup_key", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
)

// Compile checks routes and prepares them. Its error names the first that is wrong.
func Compile(routes []settings.Route) (*Router, error) {
	if len(routes) > MaxRoutes {
		return nil, fmt.Errorf("there are %d routes, and the limit is %d", len(routes), MaxRoutes)
	}
	router := &Router{}
	for _, spec := range routes {
		route, err := compileRoute(spec)
		for _, earlier := range router.routes {
			if err == nil {
				err = route.agreesWith(earlier)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", spec.Name, err)
		}
		router.routes = append(router.routes, route)
	}
	return router, nil
}

func compileRoute(spec settings.Route) (*Route, error) {
	switch {
	case spec.Name == "" || len(spec.Topics) == 0:
		return nil, errors.New("it needs a name and topics")
	case !tableName.MatchString(spec.Table):
		return nil, fmt.Errorf("the table %q is not name or schema.name, each up to 48 lower-case letters, digits or underscores", spec.Table)
	case len(spec.Columns) > MaxColumns:
		return nil, fmt.Errorf("it has %d columns, and the limit is %d", len(spec.Columns), MaxColumns)
	case spec.Each != nil && len(spec.Columns) == 0:
		return nil, errors.New("each needs columns")
	}
	for _, filter := range spec.Topics {
		if err := topic.CheckFilter(filter); err != nil {
			return nil, fmt.Errorf("topic %q: %w", filter, err)
		}
	}
	r := &Route{
		Name: spec.Name, Table: spec.Table, Retention: time.Duration(spec.RetentionMs) * time.Millisecond, InheritsRetention: spec.InheritsRetention,
		Format: cmp.Or(Format(spec.Format), FormatJSON), filters: spec.Topics,
	}
	message, err := r.compileFormat(spec.Protobuf)
	if err != nil {
		return nil, err
	}
	if spec.IDField != "" {
		if r.idField, err = r.compileIDField(spec.IDField, message); err != nil {
			return nil, fmt.Errorf("idField: %w", err)
		}
	}
	element := message
	if spec.Each != nil {
		if element, err = r.compileEach(*spec.Each, message); err != nil {
			return nil, fmt.Errorf("each: %w", err)
		}
	}
	for _, column := range spec.Columns {
		if err := r.addColumn(column, message, element); err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
	}
	return r, nil
}

// compileFormat chooses the parser, and returns the shape of its documents.
func (r *Route) compileFormat(protobuf *settings.Protobuf) (shape, error) {
	if (r.Format == FormatProtobuf) != (protobuf != nil) {
		return nil, errors.New("protobuf and the format Protobuf go together")
	}
	switch r.Format {
	case FormatJSON:
		r.parse = parseJSON
		return anyShape{}, nil
	case FormatCBOR:
		r.parse = parseCBOR
		return anyShape{}, nil
	case FormatText:
		r.parse = parseWhole(kindString)
		return scalarShape("a Text payload"), nil
	case FormatBytes:
		r.parse = parseWhole(kindBytes)
		return scalarShape("a Bytes payload"), nil
	case FormatProtobuf:
		if protobuf.DescriptorSet == nil { // enough to check a manifest, or print its tables
			r.parse = func(*document, []byte) error { return errors.New("the route's descriptor set was not given") }
			return anyShape{}, nil
		}
		message, err := findMessage(protobuf.DescriptorSet, protobuf.Message)
		if err != nil {
			return nil, err
		}
		r.parse = protobufParser(message)
		return shapeOfMessage(message), nil
	default:
		return nil, fmt.Errorf("this release does not know the format %q", r.Format)
	}
}

func (r *Route) compileEach(text string, message shape) (element shape, err error) {
	each, array, err := compilePointer(text, message)
	if err != nil {
		return nil, err
	}
	r.each, r.readsPayload = &each, true
	return array.element()
}

func (r *Route) addColumn(spec settings.Column, message, element shape) (err error) {
	switch {
	case !columnName.MatchString(spec.Name):
		return errors.New("a name is up to 63 lower-case letters, digits or underscores, and does not start with a digit")
	case slices.Contains(reservedColumns, spec.Name):
		return fmt.Errorf("Drover and PostgreSQL use the names %s", strings.Join(reservedColumns, ", ")) //nolint:staticcheck // a proper name
	case slices.ContainsFunc(r.Columns, func(c Column) bool { return c.Name == spec.Name }):
		return errors.New("another column has that name")
	}
	c := Column{Name: spec.Name, Type: Type(spec.Type), Required: spec.Required}
	if c.source, err = r.compileSource(spec, message, element); err != nil {
		return err
	}
	if c.convert, err = compileConverter(spec); err != nil {
		return err
	}
	r.Columns = append(r.Columns, c)
	return nil
}

func (r *Route) agreesWith(earlier *Route) error {
	switch {
	case r.Name == earlier.Name:
		return errors.New("another route has that name")
	case r.Table != earlier.Table:
		return nil
	case r.Retention != earlier.Retention:
		return fmt.Errorf("route %q has the same table and another retention", earlier.Name)
	case (len(r.Columns) == 0) != (len(earlier.Columns) == 0):
		return fmt.Errorf("route %q has the same table, and only one of the two has columns", earlier.Name)
	}
	for _, c := range r.Columns {
		for _, other := range earlier.Columns {
			if c.Name == other.Name && c.Type != other.Type {
				return fmt.Errorf("column %q is %s, but route %q makes it %s in the same table", c.Name, c.Type, earlier.Name, other.Type)
			}
		}
	}
	return nil
}
