// Arduino's String, whose text lies on the board's heap. An index past the end is harmless, as it
// is in Arduino's own.
#ifndef HIL_VIRTUAL_WSTRING_H
#define HIL_VIRTUAL_WSTRING_H

#include <stdint.h>
#include <stdlib.h>
#include <strings.h>

#include <string>

class __FlashStringHelper;
#define F(text) (reinterpret_cast<const __FlashStringHelper *>(text))

class String {
  public:
    String(const char *letters = "") : text(letters ? letters : "") {}
    String(const __FlashStringHelper *letters) : String(reinterpret_cast<const char *>(letters)) {}
    explicit String(char letter) : text(1, letter) {}
    explicit String(int value, int base = 10) : String(long(value), base) {}
    explicit String(unsigned value, int base = 10) : String(0ull + value, base) {}
    explicit String(unsigned long value, int base = 10) : String(0ull + value, base) {}
    explicit String(long value, int base = 10);
    explicit String(long long value, int base = 10);
    explicit String(unsigned long long value, int base = 10);
    explicit String(double value, int decimals = 2);

    const char *c_str() const { return text.c_str(); }
    const char *begin() const { return c_str(); }
    const char *end() const { return c_str() + length(); }
    unsigned length() const { return unsigned(text.size()); }
    bool isEmpty() const { return text.empty(); }
    bool reserve(unsigned bytes) { return text.reserve(bytes), true; }
    long toInt() const { return atol(c_str()); }
    float toFloat() const { return float(toDouble()); }
    double toDouble() const { return atof(c_str()); }
    void toCharArray(char *letters, unsigned capacity) const {
        if (capacity) letters[text.copy(letters, capacity - 1)] = 0;
    }

    char charAt(unsigned index) const { return index < length() ? text[index] : 0; }
    char operator[](unsigned index) const { return charAt(index); }
    char &operator[](unsigned index);
    void setCharAt(unsigned index, char letter) { (*this)[index] = letter; }
    String substring(unsigned from, unsigned to = ~0u) const;
    template <typename T> int indexOf(const T &part, unsigned from = 0) const {
        return int(text.find(String(part).text, from));
    }
    template <typename T> int lastIndexOf(const T &part, unsigned from = ~0u) const {
        return int(text.rfind(String(part).text, from));
    }

    int compareTo(const String &other) const { return text.compare(other.text); }
    bool equals(const String &other) const { return text == other.text; }
    bool equalsIgnoreCase(const String &other) const { return !strcasecmp(c_str(), other.c_str()); }
    bool startsWith(const String &part) const { return text.rfind(part.text, 0) == 0; }
    bool endsWith(const String &part) const { return substring(length() - part.length()) == part; }
    bool operator==(const String &other) const { return equals(other); }
    bool operator!=(const String &other) const { return !equals(other); }
    bool operator<(const String &other) const { return text < other.text; }

    template <typename T> bool concat(const T &more) { return text += String(more).text, true; }
    template <typename T> String &operator+=(const T &more) { return concat(more), *this; }
    template <typename T> String operator+(const T &more) const { return String(*this) += more; }
    friend String operator+(const char *left, const String &right) { return String(left) += right; }
    friend String operator+(char left, const String &right) { return String(left) += right; }
    void remove(unsigned index, unsigned count = ~0u) {
        if (index < length()) text.erase(index, count);
    }
    void replace(char old, char now) { replace(String(old), String(now)); }
    void replace(const String &old, const String &now);
    void trim();
    void toLowerCase();
    void toUpperCase();

  private:
    std::string text;
};

#endif
