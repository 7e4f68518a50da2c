//! The UUID by which a Node and a BMC are known to be the same machine.

use std::fmt;

/// What boards without a UUID of their own report.
const PLACEHOLDERS: [u128; 3] = [0, u128::MAX, 0x0300_0200_0400_0500_0006_0007_0008_0009];

/// An SMBIOS UUID. Firmware disagrees on the byte order of the first three groups, so two that
/// differ only in that are equal.
#[derive(Clone, Copy, Debug)]
pub struct SystemUuid(u128);

impl SystemUuid {
    /// `None` if `text` is no UUID, or a placeholder.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.trim().replace('-', "");
        let is_hex = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let uuid = Self(u128::from_str_radix(&digits, 16).ok().filter(|_| is_hex)?);
        (!PLACEHOLDERS.map(Self).contains(&uuid)).then_some(uuid)
    }

    /// A number that is the same for both byte orders.
    pub fn canonical(self) -> u128 {
        let mut bytes = self.0.to_be_bytes();
        for group in [0..4, 4..6, 6..8] {
            bytes[group].reverse();
        }
        self.0.min(u128::from_be_bytes(bytes))
    }
}

impl PartialEq for SystemUuid {
    fn eq(&self, other: &Self) -> bool {
        self.canonical() == other.canonical()
    }
}

impl fmt::Display for SystemUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{:032x}", self.0);
        for at in [20, 16, 12, 8] {
            text.insert(at, '-');
        }
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_byte_order_do_not_matter_and_placeholders_identify_nothing() {
        let text = "00112233-4455-6677-8899-aabbccddeeff";
        let uuid = SystemUuid::parse(text).unwrap();
        assert_eq!(uuid.to_string(), text);
        assert_eq!(
            SystemUuid::parse(" 33221100-5544-7766-8899-AABBCCDDEEFF\n"),
            Some(uuid)
        );
        assert_ne!(
            SystemUuid::parse("33221100-5544-7766-9988-aabbccddeeff"),
            Some(uuid)
        );
        for text in [
            "",
            "+0112233-4455-6677-8899-aabbccddeeff",
            "00000000-0000-0000-0000-000000000000",
            "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF",
            "00020003-0004-0005-0006-000700080009",
        ] {
            assert_eq!(SystemUuid::parse(text), None, "{text}");
        }
    }
}
