/* The commands of sim_do, and the faults that they leave waiting. */
#include "queue.h"
#include "words.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct command {
    uint32_t next;
    char host[SIM_NAME], card[SIM_NAME], verb[SIM_NAME], error_name[SIM_NAME];
    uint64_t port, after_ms, after_wrs;
    uint64_t after, how, op;
    uint64_t nth, times, mask, qp;
    int error;
    unsigned action;
    struct sim_knobs knobs;
    uint32_t object; /* that has the timer of a command put off */
};

struct deferred {
    struct sim_object object;
    char statement[SIM_STATEMENT];
};

static const struct sim_key scope_keys[] = {
    SIM_TEXT(command, host),
    SIM_TEXT(command, card),
    SIM_RANGE(command, port, 1, SIM_MAX_PORTS),
    {0},
};

static const struct sim_key delay_keys[] = {
    SIM_RANGE(command, after_ms, 0, UINT32_MAX),
    SIM_RANGE(command, after_wrs, 0, UINT32_MAX),
    {0},
};

static const struct sim_key break_keys[] = {
    SIM_NUMBER(command, after),
    SIM_CHOICE(command, how, "lost|executed|partial"),
    SIM_CHOICE(command, op, "any|send|write|read|atomic"),
    {0},
};

static const struct sim_key fail_keys[] = {
    SIM_TEXT(command, verb),
    SIM_RANGE(command, nth, 1, UINT64_MAX),
    SIM_RANGE(command, times, 1, UINT64_MAX),
    SIM_RANGE(command, mask, 1, INT32_MAX),
    SIM_CHOICE(command, qp, "any|rc|ud"),
    {"errno", offsetof(struct command, error_name), "", 0, 0},
    {0},
};

static const struct sim_key knob_keys[] = {
    SIM_NUMBER(sim_knobs, seed),
    SIM_RANGE(sim_knobs, time_scale, 1, UINT32_MAX),
    SIM_RANGE(sim_knobs, ud_loss, 0, 100),
    SIM_RANGE(sim_knobs, ud_duplicate, 0, 100),
    SIM_RANGE(sim_knobs, ud_reorder, 0, 100),
    SIM_RANGE(sim_knobs, ack_loss, 0, 100),
    SIM_RANGE(sim_knobs, shuffle, 0, 100),
    SIM_RANGE(sim_knobs, post_delay_us, 0, UINT32_MAX),
    SIM_RANGE(sim_knobs, completion_delay_us, 0, UINT32_MAX),
    SIM_FLAG(sim_knobs, lose_disconnect),
    SIM_FLAG(sim_knobs, hold_destroy),
    SIM_FLAG(sim_knobs, keep_channels),
    SIM_FLAG(sim_knobs, sigpipe),
    SIM_RANGE(sim_knobs, trace, 0, 2),
    SIM_FLAG(sim_knobs, report),
    {0},
};

enum action {
    DOWN,
    UP,
    MUTE,
    UNMUTE,
    REMOVE_ADDRESS,
    RESTORE_ADDRESS,
    REMOVE_CARD,
    RESTORE_CARD,
    KILL,
    FATAL,
    HEAL,
    BREAK,
    FAIL,
    SET,
    ACTIONS
};

static const char *const action_names[ACTIONS] = {
    "down",        "up",           "mute", "unmute", "remove-address", "restore-address",
    "remove-card", "restore-card", "kill", "fatal",  "heal",           "break",
    "fail",        "set"};

static enum action find_action(const char *word)
{
    enum action action = DOWN;
    while (action < ACTIONS && strcmp(action_names[action], word) != 0)
        action++;
    return action;
}

bool sim_is_command(const char *word)
{
    return find_action(word) != ACTIONS;
}

static bool covers(const struct command *command, const struct sim_host *host,
                   const struct sim_card *card)
{
    return (!*command->host || !strcmp(command->host, host->name)) &&
           (!*command->card || (card && !strcmp(command->card, card->name)));
}

static bool covers_port(const struct command *command, const struct sim_port *port)
{
    const struct sim_card *card = sim_port_card(port);
    return covers(command, sim_part(card->host), card) &&
           (!command->port || command->port == port->number);
}

static void tell_contexts(const struct sim_port *port, enum ibv_event_type type)
{
    SIM_EACH_OBJECT (object)
        if (object->kind == SIM_CONTEXT && object->card == port->card)
            sim_async_event(object, type, port->number);
}

static void fail_queue_pairs(const struct sim_port *port)
{
    SIM_EACH_OBJECT (object) {
        struct sim_qp *qp = (struct sim_qp *)object;
        if (object->kind == SIM_QP && qp->type == IBV_QPT_RC && sim_qp_port(qp) == port &&
            (qp->attr.qp_state == IBV_QPS_RTR || qp->attr.qp_state == IBV_QPS_RTS))
            sim_qp_fail_with(qp, IBV_EVENT_QP_FATAL);
    }
}

static void remove_card(struct sim_card *card)
{
    if (card->removed)
        return;
    card->removed = true;
    SIM_EACH_OBJECT (object) {
        if (object->card != sim_ref(card))
            continue;
        if (object->kind == SIM_CONTEXT)
            sim_async_event(object, IBV_EVENT_DEVICE_FATAL, 0);
        else if (object->kind == SIM_QP)
            sim_qp_fail((struct sim_qp *)object);
        else if (object->kind == SIM_CM_ID)
            sim_cm_card_removed(object);
    }
}

static void change_port(struct sim_port *port, enum action action)
{
    enum ibv_port_state before = sim_port_state(port);
    bool had_address = !port->address_removed;
    if (action == DOWN || action == UP)
        port->state = action == UP ? SIM_PORT_ACTIVE : SIM_PORT_DOWN;
    else if (action == MUTE || action == UNMUTE)
        port->muted = action == MUTE;
    else if (action == REMOVE_ADDRESS || action == RESTORE_ADDRESS)
        port->address_removed = action == REMOVE_ADDRESS;
    else if (action == REMOVE_CARD)
        remove_card(sim_port_card(port));
    else if (action == RESTORE_CARD)
        sim_port_card(port)->removed = false;
    else
        fail_queue_pairs(port);

    if (sim_port_state(port) != before)
        tell_contexts(port, action == UP ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    if (had_address == port->address_removed && sim_port_card(port)->link == SIM_ROCE)
        tell_contexts(port, IBV_EVENT_GID_CHANGE);
    sim_fabric->wiring++;
    struct sim_host *host = sim_at(sim_port_card(port)->host);
    char directory[SIM_PATH];
    host->changes++;
    if (host->files_current)
        sim_host_files(host, directory);
}

static void *keep(const struct command *command, struct sim_fifo *list)
{
    struct command *copy = memcpy(sim_alloc(sizeof *copy), command, sizeof *copy);
    sim_fifo_push(list, copy);
    return copy;
}

static void execute(const struct command *command)
{
    if (command->action == SET) {
        if (command->knobs.seed != sim_fabric->knobs.seed)
            sim_fabric->random = command->knobs.seed;
        sim_fabric->knobs = command->knobs;
    } else if (command->action == BREAK || command->action == FAIL) {
        keep(command, command->action == BREAK ? &sim_fabric->breaks : &sim_fabric->failures);
    } else if (command->action == HEAL) {
        sim_fifo_clear(&sim_fabric->breaks);
        sim_fifo_clear(&sim_fabric->failures);
    } else if (command->action == KILL) {
        SIM_EACH (struct sim_process, process, sim_fabric->processes)
            if (covers(command, sim_part(process->host), NULL))
                sim_process_kill(process);
    } else {
        SIM_EACH (struct sim_port, port, sim_fabric->ports)
            if (covers_port(command, port))
                change_port(port, command->action);
    }
}

static int find_errno(const char *name)
{
    for (int error = 1; error < 256; error++)
        if (strerrorname_np(error) && !strcmp(strerrorname_np(error), name))
            return error;
    sim_say("errno=%s: expected a name such as EINVAL", name);
    return 0;
}

static bool scope_exists(const struct command *command)
{
    if (!*command->card && !command->port && (!*command->host || sim_host_find(command->host)))
        return true;
    SIM_EACH (struct sim_port, port, sim_fabric->ports)
        if (covers_port(command, port))
            return true;
    sim_say("no such host, card or port");
    return false;
}

static bool parse(const char *text, struct command *command)
{
    char word[SIM_NAME];
    sim_next_word(&text, " \t", word, sizeof word);
    *command = (struct command){
        .action = find_action(word), .error_name = "EIO", .knobs = sim_fabric->knobs};
    struct sim_target targets[] = {{delay_keys, command}, {scope_keys, command}, {NULL, command}};
    if (command->action == ACTIONS) {
        sim_say("%s is no command", word);
        return false;
    }
    if (command->action == SET)
        targets[1] = (struct sim_target){knob_keys, &command->knobs};
    if (command->action == BREAK || command->action == FAIL)
        targets[2].keys = command->action == BREAK ? break_keys : fail_keys;
    if (!sim_assign(text, targets, targets[2].keys ? 3 : 2))
        return false;
    if (!command->times)
        command->times = command->nth ? 1 : UINT64_MAX;
    command->error = find_errno(command->error_name);
    return command->error && scope_exists(command);
}

bool sim_command(const char *statement)
{
    struct command command;
    if (!parse(statement, &command)) {
        sim_say("in: %s", statement);
        return false;
    }
    if (!command.after_ms && !command.after_wrs) {
        execute(&command);
        return true;
    }
    /* The text is kept, so that a `set` changes only the knobs that it names. */
    struct deferred *deferred = sim_alloc(sizeof *deferred);
    deferred->object.kind = SIM_DEFERRED;
    snprintf(deferred->statement, SIM_STATEMENT, "%s", statement);
    command.object = sim_ref(deferred);
    if (command.after_wrs)
        keep(&command, &sim_fabric->deferred);
    else
        sim_timer_set(&deferred->object, command.after_ms * SIM_MS);
    return true;
}

void sim_deferred_timer(struct sim_object *object)
{
    struct command command;
    if (parse(((struct deferred *)object)->statement, &command))
        execute(&command);
    sim_free(object);
}

/* With both delays, the time starts when the count is reached. */
void sim_work_request_posted(void)
{
    struct command *previous = NULL, *command;
    while ((command = sim_at(previous ? previous->next : sim_fabric->deferred.head))) {
        if (command->after_wrs--) {
            previous = command;
            continue;
        }
        sim_fifo_unlink(&sim_fabric->deferred, previous, command);
        if (command->after_ms)
            sim_timer_set(sim_at(command->object), command->after_ms * SIM_MS);
        else
            sim_deferred_timer(sim_at(command->object));
        sim_free(command);
    }
}

int sim_do(const char *format, ...)
{
    char text[4 * SIM_STATEMENT], statement[SIM_STATEMENT];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof text) {
        sim_say("the commands are longer than %zu characters", sizeof text - 1);
        return -1;
    }
    SIM_LOCKED;
    for (const char *rest = text; sim_next_statement(&rest, statement);)
        if (!sim_command(statement))
            return -1;
    return 0;
}

enum sim_break sim_break_due(const struct sim_port *port, enum sim_counter operation)
{
    struct command *previous = NULL, *struck = NULL, *before_struck = NULL;
    SIM_EACH (struct command, command, sim_fabric->breaks) {
        bool counts = covers_port(command, port) &&
                      (!command->op || command->op - 1 == (uint64_t)operation - SIM_SENDS);
        if (counts && command->after) {
            command->after--;
        } else if (counts && !struck) {
            struck = command;
            before_struck = previous;
        }
        previous = command;
    }
    if (!struck)
        return SIM_BREAK_NONE;
    enum sim_break how = (enum sim_break)struck->how;
    sim_fifo_unlink(&sim_fabric->breaks, before_struck, struck);
    sim_free(struck);
    return how;
}

int sim_call_qp(const char *verb, const struct sim_object *object, enum ibv_qp_type type, int mask)
{
    struct sim_process *process = object ? sim_owner(object) : sim_current_process();
    uint64_t qp = type == IBV_QPT_RC ? 1 : type == IBV_QPT_UD ? 2 : 0;
    int error = 0;
    process->counters[SIM_CALLS]++;
    if (sim_fabric->knobs.sigpipe && type == IBV_QPT_RC &&
        (mask || strcmp(verb, "ibv_post_send") == 0)) {
        process->counters[SIM_FAULTS]++;
        raise(SIGPIPE);
    }
    SIM_EACH (struct command, rule, sim_fabric->failures) {
        if (!rule->times || (*rule->verb && strcmp(rule->verb, verb) != 0) ||
            (rule->qp && rule->qp != qp) || (rule->mask && rule->mask != (uint64_t)mask) ||
            !covers(rule, sim_part(process->host), object ? sim_card_of(object) : NULL))
            continue;
        if (rule->nth > 1) {
            rule->nth--;
            continue;
        }
        rule->times--;
        process->counters[SIM_FAULTS]++;
        error = sim_refuse(object, rule->error, "%s fails on command", verb);
    }
    if (!error && object && object->card && sim_card_of(object)->removed &&
        strncmp(verb, "ibv_post_", 9) != 0)
        return sim_refuse(object, EIO, "%s: the card is gone", verb);
    return error;
}

int sim_call(const char *verb, const struct sim_object *object)
{
    return sim_call_qp(verb, object, 0, 0);
}

__attribute__((format(printf, 3, 0))) static void
trace(const struct sim_object *object, const char *kind, const char *format, va_list arguments)
{
    if (!sim_fabric->knobs.trace)
        return;
    char text[SIM_PATH];
    vsnprintf(text, sizeof text, format, arguments);
    const struct sim_host *host = object ? sim_at(sim_owner(object)->host) : sim_current_host();
    sim_say("%s: %s%s", host->name, kind, text);
}

int sim_refuse(const struct sim_object *object, int result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    trace(object, "", format, arguments);
    va_end(arguments);
    return result;
}

int sim_violation(const struct sim_object *object, int result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    trace(object, "violation: ", format, arguments);
    va_end(arguments);
    sim_tally(object, SIM_VIOLATIONS, 1);
    return result;
}
