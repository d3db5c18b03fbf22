package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// ChangedKeys names the keys, with dots, whose values differ from an earlier configuration's. An
// entry that only one has is named as a whole. It leaves policy.settings to the policy.
func (c *Config) ChangedKeys(earlier *Config) []string {
	keys := changedKeys(reflect.ValueOf(c), reflect.ValueOf(earlier), "")
	return slices.DeleteFunc(keys, func(key string) bool { return key == "policy.settings" })
}

func changedKeys(now, then reflect.Value, place string) (keys []string) {
	if now.IsValid() && then.IsValid() && reflect.DeepEqual(now.Interface(), then.Interface()) {
		return nil
	}
	inNow, inThen := membersOf(now), membersOf(then)
	if inNow == nil || inThen == nil {
		return []string{place}
	}
	both := maps.Clone(inNow)
	maps.Copy(both, inThen)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		keys = append(keys, changedKeys(inNow[key], inThen[key], strings.TrimPrefix(place+"."+key, "."))...)
	}
	return keys
}

// membersOf returns a section's values by their keys, and nil for any other value.
func membersOf(v reflect.Value) map[string]reflect.Value {
	members := map[string]reflect.Value{}
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for key, value := range v.Seq2() {
			members[key.String()] = value
		}
	case v.Kind() == reflect.Struct && keysOf(v.Type()) != nil:
		for key, field := range fieldsOf(v.Type()) {
			members[key] = v.FieldByIndex(field.Index)
		}
		if entry, ok := v.Interface().(Upstream); ok {
			maps.Copy(members, membersOf(reflect.ValueOf(entry.App)))
		}
	default:
		return nil
	}
	return members
}
