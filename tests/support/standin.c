/* A stand-in for libnidaqmx.so: one NI 9234 in one chassis. It proves our calls, not NI's behaviour.
 *
 * The folder $NI_STANDIN_DIR drives it. It appends what happens to `calls`, takes each setting from a
 * file of that name, and follows the lines appended to `script`:
 *   play FILE                 add float32 frames of ai0..ai3 and PFI to the resting noise
 *   rest N                    N samples of noise
 *   sensor I NOISE OFFSET HUM how input I rests from now on
 *   cable I VOLTS             input I's cable opens (+) or shorts (-): its bias steps, and it hears nothing; 0 mends it
 *   warn CODE N               the next N reads succeed with that warning
 *   fail CODE AFTER LOST REFUSALS
 *                             AFTER samples on, a read fails; the next REFUSALS commits fail too, and
 *                             LOST samples pass unseen
 *   short N | hang | crash    what the next read does
 * A sensor shows its bias dying away when a task follows one that switched its input off, or with the setting `bias`.
 * With `stays_charged`, switching off does not drain the input, so a sensor shows it only when it is first powered.
 * With `fixed_buffer`, a finite task refuses a buffer of its own: at once if that is 1, and at the commit if it is 2.
 * An input with no sensor shows none, or with `open_steps` a like step, as it rises to the compliance voltage.
 * The setting `empty` names an input with no sensor, which `loop_flag` lets the module report. With `all_or_none`, a
 * read past a finite task's end gives nothing; with `quiet_end`, it is short and has no error.
 * With no script left to follow, or with the setting `paced`, samples come in real time.
 */
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef _WIN32
#define drand48() (rand() / (RAND_MAX + 1.0))
#define pause() sleep(1)
#endif

enum { RATE = 25600, COLUMNS = 5, PFI = 4, FILTER_DELAY = 38, NOISES = 262139 };
enum { AC = 10045, FINITE = 10178, RISING = 10280, COMMIT = 3, CURRENT_READ_POSITION = 10425 };
enum { UNSUPPORTED = -200452, BAD_VALUE = -200077, NOT_RUNNING = -200983, PAST_END = -200278 };
enum { LINK_LOST = -201390, WRONG_BUFFER = -200737, STOPPED_BEFORE_DONE = 200010 };

typedef struct { char name[64]; int input, accelerometer, coupling; double limit, sensitivity, excitation; } Channel;

static struct {
    Channel channels[4];
    int count, running, mode, edge, pretrigger, relative_to, paced, bias[4], empty, all_or_none, quiet_end, asked_loop;
    double rate, due_s;
    int64_t samples, buffer, acquired, end, powered;
} task;

static struct {
    char folder[1024];
    FILE *script, *calls;
    float *frames, pfi, command;
    double noise[4], offset[4], hum[4], cable_v[4], step_v[4];
    int64_t length, at, clock, delivered, fail_in, lost;
    int idle, code, refusals, reserved, shortened, off[4], link_lost, warning, warnings;
} world;

static float noises[NOISES];

static const char *path(const char *name) {
    static char text[1200];
    snprintf(text, sizeof text, "%s/%s", world.folder, name);
    return text;
}

static double setting(const char *name, double value) {
    FILE *file = fopen(path(name), "r");
    if (file) {
        if (fscanf(file, "%lf", &value) != 1) value = 0;
        fclose(file);
    }
    return value;
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* A test process uses one folder after another; a restarted daemon carries on in the script. */
static void enter(void) {
    const char *folder = getenv("NI_STANDIN_DIR");
    if (!strcmp(folder, world.folder)) return;
    if (world.script) fclose(world.script), fclose(world.calls), free(world.frames);
    memset(&world, 0, sizeof world);
    snprintf(world.folder, sizeof world.folder, "%s", folder);
    world.script = fopen(path("script"), "rb");
    fseek(world.script, setting("position", 0), SEEK_SET);
    world.calls = fopen(path("calls"), "a");
    world.fail_in = -1;
    world.clock = getpid() * 7919LL;
    for (int i = 0; i < 4; i++) world.noise[i] = 0.02;
    for (int i = 0; i < NOISES; i++) noises[i] = sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

#define record(...) (enter(), fprintf(world.calls, __VA_ARGS__), fputc('\n', world.calls), fflush(world.calls), 0)

static void load(const char *name) {
    FILE *file = fopen(path(name), "rb");
    fseek(file, 0, SEEK_END);
    world.length = ftell(file) / sizeof(float) / COLUMNS;
    world.frames = malloc(ftell(file));
    rewind(file);
    if (!fread(world.frames, sizeof(float) * COLUMNS, world.length, file)) abort();
    fclose(file);
}

static void follow_script(void) {
    char line[256], name[200];
    while (world.at >= world.length) {
        free(world.frames);
        world.frames = NULL;
        world.at = world.length = 0;
        clearerr(world.script);
        if ((world.idle = !fgets(line, sizeof line, world.script))) return;
        FILE *position = fopen(path("position"), "r+");
        fprintf(position, "%20ld", ftell(world.script));
        fclose(position);
        int i;
        double noise, offset, hum, volts;
        if (sscanf(line, "play %199s", name) == 1) load(name);
        if (sscanf(line, "sensor %d %lf %lf %lf", &i, &noise, &offset, &hum) == 4)
            world.noise[i] = noise, world.offset[i] = offset, world.hum[i] = hum;
        if (sscanf(line, "cable %d %lf", &i, &volts) == 2)
            world.step_v[i] += volts - world.cable_v[i], world.cable_v[i] = volts;
        sscanf(line, "warn %d %d", &world.warning, &world.warnings);
        sscanf(line, "rest %" SCNd64, &world.length);
        sscanf(line, "short %d", &world.shortened);
        sscanf(line, "fail %d %" SCNd64 " %" SCNd64 " %d", &world.code, &world.fail_in, &world.lost, &world.refusals);
        if (!strcmp(line, "crash\n")) raise(SIGSEGV);
        while (!strcmp(line, "hang\n")) record("hang"), pause();
    }
}

/* The next frame. The digital edge runs ahead of the analog inputs, by the converter's filter delay. */
static void step(float *frame) {
    if (!world.idle) follow_script();
    memset(frame, 0, sizeof(float) * COLUMNS);
    if (world.frames) {
        memcpy(frame, world.frames + COLUMNS * world.at, sizeof(float) * PFI);
        if (world.at + FILTER_DELAY < world.length) frame[PFI] = world.frames[COLUMNS * (world.at + FILTER_DELAY) + PFI];
    }
    for (int i = 0; i < 4; i++) world.step_v[i] = fabs(world.step_v[i]) > 1e-9 ? world.step_v[i] * (1 - 1 / (0.32 * RATE)) : 0;
    world.at++, world.clock++;
}

static int is_command(const float *frame) {
    int rose = frame[3] > 2 && world.command <= 2;
    world.command = frame[3];
    return rose;
}

static int is_dead(int input) { return world.cable_v[input] || input == task.empty; }

static double measure(const Channel *channel, const float *frame) {
    int i = channel->input;
    double noise = noises[(world.clock + 50021 * i) % NOISES];
    if (!channel->accelerometer) return frame[i] + 0.002 * noise;
    double g = (is_dead(i) ? 0 : frame[i]) + world.noise[i] * noise + world.offset[i];
    g += 1e3 * world.step_v[i] / channel->sensitivity;
    if (world.hum[i]) g += world.hum[i] * sin(2 * M_PI * 50 * world.clock / RATE);
    if (task.bias[i]) g += 12e3 / channel->sensitivity * exp(-task.powered / (0.32 * RATE));
    double full_scale_g = 5e3 / channel->sensitivity;
    return g > full_scale_g ? full_scale_g : g < -full_scale_g ? -full_scale_g : g;
}

static void pace(int samples) {
    double now_s = seconds(CLOCK_MONOTONIC);
    task.due_s = (task.paced || world.idle) && task.due_s > now_s - 10 ? task.due_s + (double)samples / RATE : now_s;
    if (task.due_s > now_s) usleep((task.due_s - now_s) * 1e6);
}

int DAQmxReadAnalogF64(void *handle, int wanted, double timeout, int fill, double *out, unsigned size, int *read, void *unused) {
    *read = 0;
    if (!task.running) return NOT_RUNNING;
    if (wanted < 0 || size < (unsigned)(wanted * task.count) || timeout < 10.0 * wanted / RATE) return BAD_VALUE;
    if (task.pretrigger && task.relative_to != CURRENT_READ_POSITION) return BAD_VALUE;
    int got = 0, status = 0, limit = wanted, edges[16], edge_count = 0;
    if (task.all_or_none && task.end && task.acquired + wanted > task.end) return PAST_END;
    world.idle = 0;
    if (world.shortened) limit = world.shortened < wanted ? world.shortened : wanted, world.shortened = 0;
    for (; got < limit; got++, task.acquired++, task.powered++) {
        if (task.end && task.acquired == task.end) { status = task.quiet_end && got ? 0 : PAST_END; break; }
        if (world.fail_in >= 0 && world.fail_in-- == 0) { status = world.code; task.running = 0; break; }
        float frame[COLUMNS];
        step(frame);
        if (is_command(frame) && edge_count < 16) edges[edge_count++] = got;
        int edge = task.edge == RISING ? frame[PFI] > world.pfi : frame[PFI] < world.pfi;
        world.pfi = frame[PFI];
        if (edge && task.pretrigger && !task.end && task.acquired >= task.pretrigger)
            task.end = task.acquired + task.samples - task.pretrigger;
        for (int c = 0; c < task.count; c++) out[c * wanted + got] = measure(&task.channels[c], frame);
    }
    /* As in NI's library, a short read packs its channels together at the start of the array. */
    for (int c = 1; c < task.count && got < wanted; c++) memmove(out + c * got, out + c * wanted, got * sizeof *out);
    pace(got);
    for (int i = 0; i < edge_count; i++) {
        double time_s = seconds(CLOCK_REALTIME) - (task.paced ? (double)(got - edges[i]) / RATE : 0);
        record("command pid=%d sample=%" PRId64 " time_s=%.6f", getpid(), task.running ? world.delivered + edges[i] : -1, time_s);
    }
    if (task.running) world.delivered += got;
    *read = got;
    world.link_lost |= status == LINK_LOST;
    if (!status && world.warnings > 0) return world.warnings--, world.warning;
    return status;
}

int DAQmxCreateTask(const char *name, void **handle) {
    memset(&task, 0, sizeof task);
    *handle = &task;
    return record("create");
}

static int add(const char *name, Channel channel) {
    if (sscanf(name, "cDAQ1Mod1/ai%d", &channel.input) != 1 || channel.input > 3 || task.count == 4) return -200170;
    snprintf(channel.name, sizeof channel.name, "%s", name);
    task.channels[task.count++] = channel;
    return 0;
}

int DAQmxCreateAIAccelChan(void *handle, const char *name, const char *alias, int terminals, double low, double high, int unit,
                           double sensitivity, int sensitivity_unit, int source, double excitation, const char *scale) {
    record("accelerometer name=%s low=%g high=%g unit=%d sensitivity=%g sensitivity_unit=%d source=%d excitation=%g",
           name, low, high, unit, sensitivity, sensitivity_unit, source, excitation);
    if (high * sensitivity > 5e3 + 1e-6) return BAD_VALUE;
    Channel channel = {"", 0, 1, AC, 5e3 / sensitivity, sensitivity, setting("excitation", excitation)};
    return add(name, channel);
}

int DAQmxCreateAIVoltageChan(void *handle, const char *name, const char *alias, int terminals, double low, double high,
                             int unit, const char *scale) {
    record("voltage name=%s low=%g high=%g", name, low, high);
    return add(name, (Channel){"", 0, 0, AC, 5, 0, 0});
}

int DAQmxCfgSampClkTiming(void *handle, const char *source, double rate, int edge, int mode, uint64_t samples) {
    task.rate = setting("rate", rate), task.mode = mode, task.samples = samples;
    return record("timing rate=%g mode=%d samples=%" PRIu64, rate, mode, samples);
}

int DAQmxCfgDigEdgeRefTrig(void *handle, const char *terminal, int edge, unsigned pretrigger) {
    record("trigger terminal=%s edge=%d pretrigger=%u", terminal, edge, pretrigger);
    task.edge = edge, task.pretrigger = pretrigger;
    return strcmp(terminal, "/cDAQ1/PFI0") ? -89120 : task.mode != FINITE || pretrigger < 2 ? BAD_VALUE : 0;
}

int DAQmxTaskControl(void *handle, int action) {
    record("control action=%d", action);
    if (setting("network", 0) && !world.reserved) return -201388;
    if (setting("network", 0) && world.link_lost) return -201003;
    if (task.mode == FINITE && task.buffer && setting("fixed_buffer", 0)) return WRONG_BUFFER;
    task.empty = setting("empty", -1);
    int stays_charged = setting("stays_charged", 0) && setting("charged", 0);
    for (int c = 0; c < task.count; c++) {
        int i = task.channels[c].input, powered = task.channels[c].accelerometer;
        int drained = (world.off[i] && !stays_charged) || setting("bias", 0);
        task.bias[i] = powered && drained && (!is_dead(i) || setting("open_steps", 0));
        world.off[i] = !powered;
    }
    if (world.fail_in < 0 && world.refusals > 0) return world.refusals--, -201003;
    return action == COMMIT ? setting("commit_error", 0) : BAD_VALUE;
}

int DAQmxStartTask(void *handle) {
    for (float frame[COLUMNS]; world.fail_in < 0 && world.lost > 0; world.lost--) {
        step(frame);
        if (is_command(frame)) record("command pid=%d sample=-1 time_s=%.6f", getpid(), seconds(CLOCK_REALTIME));
    }
    FILE *charged = fopen(path("charged"), "w"); /* a setting, since the charge outlasts the process */
    if (charged) fputs("1", charged), fclose(charged);
    task.running = 1, task.acquired = task.end = 0, task.due_s = seconds(CLOCK_MONOTONIC);
    task.paced = setting("paced", 0), task.all_or_none = setting("all_or_none", 0), task.quiet_end = setting("quiet_end", 0);
    return record("start");
}

int DAQmxStopTask(void *handle) { return task.running = 0, record("stop"); }

int DAQmxClearTask(void *handle) {
    int unfinished = task.running && task.pretrigger && !task.end;
    if (task.due_s) world.reserved = 0; /* so that each rebuild has to reserve again */
    task.running = 0;
    record("clear");
    return unfinished ? STOPPED_BEFORE_DONE : 0;
}

/* The hardware finishes while its last samples are still unread. */
static int is_done(void) { return task.end && task.end - task.acquired < 200; }
int DAQmxIsTaskDone(void *handle, uint32_t *done) { return *done = is_done(), 0; }

int DAQmxReserveNetworkDevice(const char *name, uint32_t override) {
    record("reserve name=%s override=%u", name, override);
    int status = setting("reserve_error", 0);
    world.reserved = !status;
    return status;
}

int DAQmxUnreserveNetworkDevice(const char *name) {
    record("unreserve name=%s running=%d", name, task.running);
    return world.reserved = 0, setting("unreserve_error", 0);
}

int DAQmxSelfTestDevice(const char *name) { return record("self_test name=%s", name), world.link_lost = 0; }

int DAQmxGetErrorString(int code, char *text, unsigned size) { return snprintf(text, size, "A warning of the stand-in."), 0; }
int DAQmxGetExtendedErrorInfo(char *text, unsigned size) { return snprintf(text, size, "An error of the stand-in."), 0; }

/* Attribute calls are variadic. A string's getter returns the length that it needs when given none. */
#define ARGUMENTS va_list arguments; va_start(arguments, attribute); enter()
#define GIVE(type, value) return *va_arg(arguments, type *) = (value), 0
#define GIVE_TEXT(value) { \
    char *buffer = va_arg(arguments, char *); \
    unsigned size = va_arg(arguments, unsigned); \
    return size ? (snprintf(buffer, size, "%s", value), 0) : (int)strlen(value) + 1; }

int DAQmxGetSystemInfoAttribute(int attribute, ...) {
    ARGUMENTS;
    if (attribute == 0x193B) GIVE_TEXT("cDAQ1, cDAQ1Mod1");
    GIVE(uint32_t, attribute == 0x1272 ? 26 : 0); /* the version's three parts */
}

int DAQmxGetDeviceAttribute(const char *name, int attribute, ...) {
    ARGUMENTS;
    if (setting("absent", 0) || (strcmp(name, "cDAQ1") && strcmp(name, "cDAQ1Mod1"))) return -200220;
    switch (attribute) {
    case 0x22CA: GIVE(uint32_t, setting("simulated", 0));
    case 0x0631: GIVE_TEXT(strcmp(name, "cDAQ1") ? "NI 9234" : "cDAQ-9178");
    case 0x0632: GIVE(uint32_t, 0x1234);
    case 0x2326: GIVE(int32_t, setting("network", 0) ? 14828 : 12586);
    case 0x2A40: GIVE_TEXT("/cDAQ1/PFI0, /cDAQ1/PFI1, /cDAQ1/ai/SampleClock");
    }
    return UNSUPPORTED;
}

static const char *channel_names(void) {
    static char names[300];
    names[0] = 0;
    for (int c = 0; c < task.count; c++) strcat(strcat(names, c ? ", " : ""), task.channels[c].name);
    return names;
}

int DAQmxGetTaskAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    if (attribute == 0x1276) GIVE_TEXT("task");
    if (attribute == 0x1273) GIVE_TEXT(channel_names());
    return UNSUPPORTED;
}

static Channel *named(const char *name) {
    for (int c = 0; c < task.count; c++)
        if (!strcmp(task.channels[c].name, name)) return &task.channels[c];
    return NULL;
}

int DAQmxGetChanAttribute(void *handle, const char *name, int attribute, ...) {
    ARGUMENTS;
    Channel *channel = named(name);
    if (!channel) return -200486;
    switch (attribute) {
    case 0x0064: GIVE(int32_t, channel->coupling);
    case 0x17F5: GIVE(double, channel->excitation);
    case 0x17DD: GIVE(double, channel->limit);
    case 0x17DE: GIVE(double, -channel->limit);
    case 0x0692: GIVE(double, channel->sensitivity);
    case 0x187F: GIVE(int32_t, 10100); /* an analog input */
    case 0x2FED: GIVE(double, (double)FILTER_DELAY / RATE);
    case 0x3071: GIVE(int32_t, 10364); /* seconds */
    }
    return UNSUPPORTED;
}

int DAQmxSetChanAttribute(void *handle, const char *name, int attribute, ...) {
    ARGUMENTS;
    if (attribute != 0x0064 || !named(name)) return UNSUPPORTED;
    named(name)->coupling = va_arg(arguments, int32_t);
    return record("coupling name=%s value=%d", name, named(name)->coupling);
}

int DAQmxGetTimingAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    if (attribute == 0x1344) GIVE(double, task.rate);
    return UNSUPPORTED;
}

int DAQmxSetBufferAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    if (attribute != 0x186C) return UNSUPPORTED;
    if (task.mode == FINITE && setting("fixed_buffer", 0) == 1) return WRONG_BUFFER;
    task.buffer = va_arg(arguments, uint32_t);
    return record("buffer samples=%" PRId64, task.buffer);
}

int DAQmxGetBufferAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    if (attribute == 0x186C) GIVE(uint32_t, task.buffer ? task.buffer : task.samples);
    return UNSUPPORTED;
}

int DAQmxSetReadAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    if (attribute == 0x190A) return task.relative_to = va_arg(arguments, int32_t), 0;
    return attribute == 0x1826 ? record("auto_start value=%u", va_arg(arguments, uint32_t)) : UNSUPPORTED;
}

int DAQmxGetReadAttribute(void *handle, int attribute, ...) {
    ARGUMENTS;
    switch (attribute) {
    case 0x2A09:
        if (!setting("loop_flag", 0)) break;
        task.asked_loop = 1;
        GIVE(uint32_t, task.empty >= 0);
    case 0x2A0A: {
        char name[64];
        if (!task.asked_loop) break;
        snprintf(name, sizeof name, "cDAQ1Mod1/ai%d", task.empty);
        GIVE_TEXT(name);
    }
    case 0x1223:
        if (task.end && (task.all_or_none || is_done())) GIVE(uint32_t, task.end - task.acquired);
        GIVE(uint32_t, task.paced ? fmax(seconds(CLOCK_MONOTONIC) - task.due_s, 0) * RATE : 0);
    case 0x217B: GIVE(uint32_t, task.count);
    case 0x1823: GIVE_TEXT(channel_names());
    }
    return UNSUPPORTED;
}
