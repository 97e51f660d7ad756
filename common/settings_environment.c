/* Settings from variables: RAMJET_ and the key, whatever its letter case, dots and underscores.
 * Other programs use that prefix too, so a name that resembles no key is passed over in silence. */
#include <ctype.h>
#include <unistd.h>

#include "common/settings_internal.h"

#define PREFIX "RAMJET_"

/* Upper case with no separators. Empty if it is too long for a key. */
struct bare_name {
    char text[RJ_KEY_MAX_BYTES + 1];
};

static const char *strip(rj_str name, struct bare_name *out)
{
    size_t size = 0;
    for (size_t i = 0; i < name.size && name.size <= RJ_KEY_MAX_BYTES; i++) {
        if (name.data[i] != '_' && name.data[i] != '.')
            out->text[size++] = (char)toupper((unsigned char)name.data[i]);
    }
    out->text[size] = '\0';
    return out->text;
}

/* brokerIP1 gives BROKER_IP1, and tls.server.keyPath gives TLS_SERVER_KEY_PATH. */
static void add_variable_name(rj_buf *out, const char *key)
{
    rj_buf_add_text(out, PREFIX);
    for (const char *at = key; *at; at++) {
        if (at > key && isupper((unsigned char)*at) && islower((unsigned char)at[-1]))
            rj_buf_add_text(out, "_");
        rj_buf_printf(out, "%c", *at == '.' ? '_' : toupper((unsigned char)*at));
    }
}

/* For a service named ramjet-http-listen, say, Kubernetes sets RAMJET_HTTP_LISTEN_PORT to a URL.
 * Its other variables end in words that no key ends in. */
static bool is_service_link(rj_str name, rj_str value)
{
    return name.size > 5 && memcmp(name.data + name.size - 5, "_PORT", 5) == 0 &&
           memmem(value.data, value.size, "://", 3);
}

/* The key that is spelt like `name`, with `*edits` 0; or one that nearly is; or NULL. */
static const char *find_key(const rj_settings *settings, const struct rj_settings_spec *spec,
                            rj_str name, size_t *edits)
{
    struct bare_name typed, known;
    rj_str bare = rj_str_of(strip(name, &typed));
    const char *nearest = NULL, *key;
    *edits = 2 + bare.size / 8;
    for (size_t i = 0; (key = rj_settings_key_at(settings, spec, i)); i++) {
        const char *alias = i < settings->count ? settings->items[i].option->alias : NULL;
        size_t found = alias && strcmp(strip(rj_str_of(alias), &known), typed.text) == 0
                           ? 0
                           : rj_key_distance(bare, strip(rj_str_of(key), &known), *edits);
        if (found < *edits) {
            *edits = found;
            nearest = key;
        }
    }
    return nearest;
}

static void suggest(const rj_settings *settings, rj_str variable, const char *key)
{
    rj_buf meant = {0};
    add_variable_name(&meant, key);
    rj_log(&settings->logger, RJ_LOG_WARN,
           "the variable %.*s names no setting and is ignored; did you mean %.*s?",
           RJ_SHOW(variable), RJ_SHOW(rj_buf_str(&meant)));
    rj_buf_free(&meant);
}

/* Variables have no order by which one could win. */
static rj_status check_agreement(const rj_buf *all, const struct rj_assignment *given,
                                 rj_error *err)
{
    const struct rj_assignment *earlier = RJ_BUF_ITEMS(all, struct rj_assignment);
    for (size_t i = 0; i < RJ_BUF_COUNT(all, struct rj_assignment); i++) {
        if (earlier[i].origin.line == RJ_FROM_ENVIRONMENT &&
            rj_str_equal(earlier[i].key, given->key) &&
            !rj_str_equal(earlier[i].value, given->value))
            return rj_error_set(
                err, RJ_EINVAL, "%.*s and %.*s give %.*s different values; unset one",
                RJ_SHOW(earlier[i].origin.name), RJ_SHOW(given->origin.name), RJ_SHOW(given->key));
    }
    return RJ_OK;
}

rj_status rj_settings_read_environment(const rj_settings *settings,
                                       const struct rj_settings_spec *spec, rj_buf *all,
                                       rj_error *err)
{
    for (char **entry = environ; entry && *entry; entry++) {
        const char *equals = strchr(*entry, '=');
        if (!equals || !rj_str_starts_with(rj_str_of(*entry), RJ_STR(PREFIX)))
            continue;
        rj_str variable = {*entry, (size_t)(equals - *entry)};
        rj_str value = rj_str_trim(rj_str_of(equals + 1));
        /* Compose files and templates leave a variable empty to say nothing. */
        if (value.size == 0 || is_service_link(variable, value))
            continue;
        size_t edits, skipped = strlen(PREFIX);
        const char *key =
            find_key(settings, spec, (rj_str){*entry + skipped, variable.size - skipped}, &edits);
        if (key && edits > 0) {
            suggest(settings, variable, key);
        } else if (key) {
            struct rj_assignment given = {rj_str_of(key), value, {RJ_FROM_ENVIRONMENT, variable}};
            RJ_TRY(check_agreement(all, &given, err));
            rj_buf_add(all, &given, sizeof given);
        }
    }
    return RJ_OK;
}
