#include "Arduino.h"

String::String(unsigned long long value, int base) {
    if (base < 2 || base > 36) return;
    do text.insert(0, 1, "0123456789abcdefghijklmnopqrstuvwxyz"[value % base]);
    while (value /= base);
}

String::String(long long value, int base)
    : String(value < 0 && base == DEC ? "-" + String(0ull - value) : String(0ull + value, base)) {}

// The chip's long has 32 bits, so -1 in hexadecimal has eight digits.
String::String(long value, int base)
    : String(base == DEC ? String(0ll + value) : String(uint32_t(value), base)) {}

// Arduino rounds halves away from zero, and prints no sign for infinity.
String::String(double value, int decimals) {
    if (!isfinite(value)) {
        text = isnan(value) ? "nan" : "inf";
        return;
    }
    double half = 0.5;
    for (int place = 0; place < decimals; place++) half /= 10;
    double rest = fabs(value) + half;
    text.resize(size_t(snprintf(nullptr, 0, "%.0f", floor(rest))));
    snprintf(text.data(), text.size() + 1, "%.0f", floor(rest));
    if (value < 0) text.insert(0, "-");
    if (decimals > 0) text += '.';
    for (; decimals > 0; decimals--) {
        rest = (rest - floor(rest)) * 10;
        text += char('0' + int(rest));
    }
}

char &String::operator[](unsigned index) {
    static char outside;
    return index < length() ? text[index] : outside = 0;
}

String String::substring(unsigned from, unsigned to) const {
    if (from > to) std::swap(from, to);
    return from < length() ? text.substr(from, to - from).c_str() : "";
}

void String::replace(const String &old, const String &now) {
    if (old.isEmpty()) return;
    for (size_t at = 0; (at = text.find(old.text, at)) != text.npos; at += now.length())
        text.replace(at, old.length(), now.text);
}

void String::trim() {
    const char *spaces = " \t\n\v\f\r";
    text.erase(text.find_last_not_of(spaces) + 1);
    text.erase(0, text.find_first_not_of(spaces));
}

void String::toLowerCase() {
    for (char &letter : text) letter = char(tolower(uint8_t(letter)));
}

void String::toUpperCase() {
    for (char &letter : text) letter = char(toupper(uint8_t(letter)));
}
