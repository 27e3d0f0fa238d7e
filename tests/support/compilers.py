"""Builds C for this machine, an Arduino Uno's ATmega328P and a Cortex-M0, and runs the Uno's in simavr."""

import re
import shutil
import subprocess
import unittest

import numpy as np

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion"]
# The prefix of each chip's tools, and its options.
CHIPS = {
    "AVR": ("avr-", ["-mmcu=atmega328p"]),
    "Cortex-M0": ("arm-none-eabi-", ["-mcpu=cortex-m0", "-mthumb"]),
}
LANGUAGES = {"C": ["-xc", "-std=c99"], "C++": ["-xc++", "-std=c++11"]}
HAS_FIRMWARE_TOOLS = all(map(shutil.which, ["avr-gcc", "arm-none-eabi-gcc", "simavr"]))

# Prints a line of "answer cycles" for each row. The rows stay in flash, since the chip has 2 kB of RAM.
_UNO_PROGRAM = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>
#include "model.h"

static const uint8_t rows[] PROGMEM = {%(bytes)s};
static %(element)s x[%(width)d];

__attribute__((noinline, noclone)) static int32_t decide(const %(element)s *x_) { return %(call)s; }

static void print(int32_t number, char end)
{
    char text[12];
    for (const char *c = ltoa(number, text, 10);; c++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = (uint8_t)(*c ? *c : end);
        if (!*c)
            return;
    }
}

int main(void)
{
    UCSR0B = _BV(TXEN0);
    TCCR1B = _BV(CS10);
    for (size_t at = 0; at < sizeof rows; at += sizeof x) {
        memcpy_P(x, rows + at, sizeof x);
        TCNT1 = 0;
        TIFR1 = _BV(TOV1);
        __asm__ volatile("" ::: "memory");
        volatile int32_t answer = decide(x);
        const uint16_t cycles = TCNT1;
        const int overflowed = bit_is_set(TIFR1, TOV1);
        print(answer, ' ');
        print(overflowed ? -1 : (int32_t)cycles, '\\n');
    }
    /* simavr ends when the chip sleeps with no interrupt to wake it. */
    cli();
    sleep_mode();
    return 0;
}
"""


def compile_source(folder, source, *options, compiler="cc", warnings=STRICT):
    if not shutil.which(compiler):
        raise unittest.SkipTest(f"{compiler} is not installed")
    (folder / "main.c").write_text(source + "\n")
    command = [compiler, *warnings, *options, "main.c", "-o", "built", "-lm"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder / "built"


def cross_compile(folder, source, chip, language="C", *options, warnings=STRICT):
    prefix, chip_options = CHIPS[chip]
    options = [*chip_options, *LANGUAGES[language], "-Os", *options]
    return compile_source(folder, source, *options, compiler=f"{prefix}gcc", warnings=warnings)


def c_type(dtype):
    return "float" if np.dtype(dtype) == np.float32 else f"{np.dtype(dtype).name}_t"


def flash_bytes(folder, dtype, chip, language="C", call="model_predict(x_)", warnings=STRICT):
    """The code and tables of one decision with model.h, with the library routines that it calls."""
    source = f"""
        #include "model.h"
        int32_t decide(const {c_type(dtype)} *x_) __asm__("decide");
        int32_t decide(const {c_type(dtype)} *x_) {{ return {call}; }}
    """
    alone = ["-nostartfiles", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,-e,decide"]
    built = cross_compile(folder, source, chip, language, *alone, warnings=warnings)
    sizes = subprocess.run([f"{CHIPS[chip][0]}size", built], capture_output=True, text=True, check=True)
    text, data = sizes.stdout.splitlines()[1].split()[:2]
    return int(text) + int(data)


def run_on_uno(folder, X, language="C", call="model_predict(x_)", warnings=STRICT):
    """The answer of model.h for each row, and the cycles that it took: -1 if the 16-bit timer overflowed."""
    rows = X.astype(X.dtype.newbyteorder("<")).tobytes()
    fields = {
        "bytes": ",".join(map(str, rows)),
        "element": c_type(X.dtype),
        "width": X.shape[1],
        "call": call,
    }
    built = cross_compile(folder, _UNO_PROGRAM % fields, "AVR", language, warnings=warnings)
    command = ["simavr", "--mcu", "atmega328p", "--freq", "16000000", built.rename(folder / "built.elf")]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    # simavr colours each line of the serial port, and shows its end as a dot.
    printed = re.findall(r"\x1b\[32m(-?\d+) (-?\d+)\.", result.stdout)
    assert len(printed) == len(X), result.stdout[-500:]
    return np.array(printed, int).T
